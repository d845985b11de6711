#include "server/protocols/block_wire.h"

#include <fmt/core.h>

#include <utility>

namespace hunch::server {

using Kind = ReplyDelta::Kind;

// The reply's parser has already limited the depth of a call's arguments.
bool is_whole_call(const Block& block) { return block.kind == Kind::call && Json::accept(block.text); }

// The note is also what the model sees of its call in the next turn.
Block BlockWire::safe_form(Block block) const {
  if (!is_held(block) || is_whole_call(block)) return block;
  return {Kind::content, block.index,
          fmt::format("[A call of {} was cut off or malformed, and was not made: {}]", block.name, block.text)};
}

std::vector<Block> BlockWire::blocks_of(const Answer& answer) const {
  std::vector<Block> blocks;
  const auto add = [&](Kind kind, const std::string& text, const std::string& name) {
    blocks.push_back(safe_form({kind, static_cast<int>(blocks.size()), text, name}));
  };
  if (!answer.reasoning.empty()) add(Kind::reasoning, answer.reasoning, {});
  if (!answer.content.empty()) add(Kind::content, answer.content, {});
  for (const ToolCall& call : answer.calls) add(Kind::call, call.arguments, call.name);
  return blocks;
}

std::string BlockWire::update(std::span<const ReplyDelta> deltas, const TokenEvent* /*token*/,
                              const Answer& /*answer*/) {
  std::string bytes;
  for (const ReplyDelta& delta : deltas) {
    const bool is_name = delta.kind == Kind::call;
    const Kind kind = delta.kind == Kind::arguments ? Kind::call : delta.kind;
    if (is_name || !open_ || open_->kind != kind) {
      bytes += end_block(true);
      open_ = Block{kind, count_++, {}, is_name ? delta.text : std::string()};
      if (!is_held(*open_)) bytes += start(*open_);
    }
    if (is_name) continue;
    open_->text += delta.text;
    if (!is_held(*open_)) bytes += grow(*open_, delta.text);
  }
  return bytes;
}

std::string BlockWire::end_block(bool is_complete) {
  if (!open_) return {};
  const bool was_held = is_held(*open_);
  const Block block = safe_form(*std::exchange(open_, std::nullopt));
  std::string bytes;
  if (was_held) {
    bytes += start({block.kind, block.index, {}, block.name});
    bytes += grow(block, block.text);
  }
  return bytes += end(block, is_complete);
}

}  // namespace hunch::server
