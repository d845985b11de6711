#include "server/protocols/messages_wire.h"

#include <algorithm>

#include "server/protocols/block_wire.h"
#include "server/protocols/timings.h"

namespace hunch::server {
namespace {

using Kind = ReplyDelta::Kind;

std::string typed_event(const char* type, const Json& fields = Json::object()) {
  Json data = {{"type", type}};
  data.update(fields);
  return event(data, type);
}

std::string delta_event(const Block& block, const char* type, const char* key, const std::string& text) {
  return typed_event("content_block_delta", {{"index", block.index}, {"delta", {{"type", type}, {key, text}}}});
}

Json block_json(const Block& block) {
  if (block.kind == Kind::reasoning) return {{"type", "thinking"}, {"thinking", block.text}, {"signature", ""}};
  if (block.kind == Kind::content) return {{"type", "text"}, {"text", block.text}};
  return {{"type", "tool_use"},
          {"id", fresh_id("toolu_")},
          {"name", block.name},
          {"input", block.text.empty() ? Json::object() : Json::parse(block.text)}};
}

// Unlike OpenAI's count, `input_tokens` leaves out those that were in the cache.
Json usage_json(int prompt_tokens, int cached_tokens, size_t reply_tokens) {
  return {{"input_tokens", prompt_tokens - cached_tokens},
          {"cache_creation_input_tokens", 0},
          {"cache_read_input_tokens", cached_tokens},
          {"output_tokens", reply_tokens}};
}

class MessagesWire final : public BlockWire {
 public:
  MessagesWire(std::string model, std::optional<int> max_tokens) : model_(std::move(model)), max_tokens_(max_tokens) {}

  // A comment would not reset Claude Code's watchdog.
  std::string ping() const override { return typed_event("ping"); }

  std::string opening(const Answer& empty) override {
    return typed_event("message_start", {{"message", empty_message(empty)}});
  }

  std::string closing(const Reply& reply, const Answer& answer) override {
    const Json delta = {{"delta", stop_json(reply, answer)},
                        {"usage", usage_json(answer.prompt_tokens, reply.timings.cache_n, reply.tokens.size())},
                        {"timings", timings_json(reply.timings, answer)}};
    return end_block(true) + typed_event("message_delta", delta) + typed_event("message_stop");
  }

  std::string failure(const Refusal& refusal) override { return event(read_json(refusal.body()), "error"); }

  Json whole(const Reply& reply, const Answer& answer) override {
    Json message = empty_message(answer);
    for (const Block& block : blocks_of(answer)) message["content"].push_back(block_json(block));
    message.update(stop_json(reply, answer));
    message["usage"] = usage_json(answer.prompt_tokens, reply.timings.cache_n, reply.tokens.size());
    message["timings"] = timings_json(reply.timings, answer);
    return message;
  }

 private:
  // `input` must be an object, and Anthropic's libraries make one of whatever part has been streamed.
  bool needs_whole_call(const std::string& /*name*/) const override { return true; }

  std::string start(const Block& block) override {
    return typed_event("content_block_start", {{"index", block.index}, {"content_block", block_json(block)}});
  }

  std::string grow(const Block& block, const std::string& text) override {
    if (block.kind == Kind::reasoning) return delta_event(block, "thinking_delta", "thinking", text);
    if (block.kind == Kind::content) return delta_event(block, "text_delta", "text", text);
    return delta_event(block, "input_json_delta", "partial_json", text);
  }

  std::string end(const Block& block, bool /*is_complete*/) override {
    const std::string stop = typed_event("content_block_stop", {{"index", block.index}});
    return block.kind == Kind::reasoning ? delta_event(block, "signature_delta", "signature", "") + stop : stop;
  }

  Json empty_message(const Answer& answer) const {
    return {{"id", fresh_id("msg_")},   {"type", "message"},
            {"role", "assistant"},      {"model", model_},
            {"content", Json::array()}, {"stop_reason", nullptr},
            {"stop_sequence", nullptr}, {"usage", usage_json(answer.prompt_tokens, 0, 0)}};
  }

  const char* stop_reason(const Reply& reply, const Answer& answer) const {
    if (reply.finish_reason == FinishReason::loop) return "loop";
    if (reply.finish_reason != FinishReason::stop)
      return max_tokens_ == static_cast<int>(reply.tokens.size()) ? "max_tokens" : "model_context_window_exceeded";
    if (!reply.stop_string.empty()) return "stop_sequence";
    return std::ranges::any_of(blocks_of(answer), is_whole_call) ? "tool_use" : "end_turn";
  }

  Json stop_json(const Reply& reply, const Answer& answer) const {
    return {{"stop_reason", stop_reason(reply, answer)},
            {"stop_sequence", reply.stop_string.empty() ? Json() : Json(reply.stop_string)}};
  }

  std::string model_;
  std::optional<int> max_tokens_;
};

}  // namespace

std::unique_ptr<Wire> messages_wire(std::string model, std::optional<int> max_tokens) {
  return std::make_unique<MessagesWire>(std::move(model), max_tokens);
}

}  // namespace hunch::server
