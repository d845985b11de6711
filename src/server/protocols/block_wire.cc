#include "server/protocols/block_wire.h"

namespace hunch::server {

using Kind = ReplyDelta::Kind;

std::vector<Block> blocks_of(const Answer& answer) {
  std::vector<Block> blocks;
  const auto add = [&](Kind kind, const std::string& text, const std::string& name) {
    blocks.push_back({kind, static_cast<int>(blocks.size()), text, name});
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
      bytes += start(*open_);
    }
    if (is_name) continue;
    open_->text += delta.text;
    bytes += grow(*open_, delta.text);
  }
  return bytes;
}

std::string BlockWire::end_block(bool is_complete) {
  std::string bytes = open_ ? end(*open_, is_complete) : std::string();
  open_.reset();
  return bytes;
}

}  // namespace hunch::server
