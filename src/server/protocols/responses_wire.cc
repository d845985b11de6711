#include "server/protocols/responses_wire.h"

#include "server/protocols/block_wire.h"
#include "server/protocols/timings.h"

namespace hunch::server {
namespace {

using Kind = ReplyDelta::Kind;

Json part_json(const Block& block) {
  if (block.kind == Kind::reasoning) return {{"type", "reasoning_text"}, {"text", block.text}};
  return {{"type", "output_text"}, {"text", block.text}, {"annotations", Json::array()}, {"logprobs", Json::array()}};
}

// A model may give the one argument another name. Anything else reaches the tool as it is, to be rejected there.
std::string custom_input(const std::string& arguments) {
  const Json object = Json::parse(arguments);
  const auto input = object.size() == 1 ? object.begin() : object.find(kCustomInput);
  return input != object.end() && input->is_string() ? input->get<std::string>() : arguments;
}

Json repeated_settings(const std::string& model, const Field& body) {
  Json settings = {{"model", model},
                   {"store", false},
                   {"parallel_tool_calls", true},
                   {"tool_choice", "auto"},
                   {"tools", Json::array()}};
  for (const char* name : {"parallel_tool_calls", "tool_choice", "tools", "instructions", "max_output_tokens",
                           "metadata", "reasoning", "temperature", "text", "top_p"}) {
    if (const Field given = body[name]; given || !settings.contains(name)) settings[name] = given.json();
  }
  return settings;
}

class ResponsesWire final : public BlockWire {
 public:
  ResponsesWire(const Json& settings, Toolbox tools) : tools_(std::move(tools)) {
    response_ = {{"id", fresh_id("resp_")}, {"object", "response"}, {"created_at", unix_seconds()},
                 {"status", "in_progress"}, {"error", nullptr},     {"incomplete_details", nullptr},
                 {"output", Json::array()}, {"usage", nullptr}};
    response_.update(settings);
  }

  // A comment would not reset Codex's idle timer.
  std::string ping() const override { return event({{"type", "keepalive"}}, "keepalive"); }

  std::string opening(const Answer& /*empty*/) override {
    std::string bytes = numbered("response.created", {{"response", response_}});
    return bytes += numbered("response.in_progress", {{"response", response_}});
  }

  std::string closing(const Reply& reply, const Answer& answer) override {
    const bool is_complete = reply.finish_reason == FinishReason::stop;
    std::string bytes = end_block(is_complete);
    finish(reply, answer);
    return bytes += numbered(is_complete ? "response.completed" : "response.incomplete", {{"response", response_}});
  }

  std::string failure(const Refusal& refusal) override {
    response_["status"] = "failed";
    const char* code = refusal.status() < 500 ? "invalid_prompt" : "server_error";
    response_["error"] = {{"code", refusal.is_overflow() ? "context_length_exceeded" : code},
                          {"message", refusal.what()}};
    return numbered("response.failed", {{"response", response_}});
  }

  Json whole(const Reply& reply, const Answer& answer) override {
    const std::vector<Block> blocks = blocks_of(answer);
    for (const Block& block : blocks) {
      item_ = empty_item(block);
      fill_item(block, &block != &blocks.back() || reply.finish_reason == FinishReason::stop);
    }
    finish(reply, answer);
    return response_;
  }

 private:
  // A custom tool takes any text. A function's unfinished arguments fail to parse, which the client tells the model.
  bool needs_whole_call(const std::string& name) const override { return tools_.find(name).is_custom; }

  std::string start(const Block& block) override {
    item_ = empty_item(block);
    std::string bytes = numbered("response.output_item.added", {{"output_index", block.index}, {"item", item_}});
    if (block.kind != Kind::call) bytes += item_event(block, "response.content_part.added", "part", part_json(block));
    return bytes;
  }

  std::string grow(const Block& block, const std::string& text) override {
    // A custom tool's input is known only once its JSON wrapping is whole.
    return is_custom_call() ? std::string() : item_event(block, stream_name(block) + ".delta", "delta", text);
  }

  std::string end(const Block& block, bool is_complete) override {
    fill_item(block, is_complete);
    const std::string done = stream_name(block) + ".done";
    std::string bytes;
    if (is_custom_call()) {
      bytes += item_event(block, stream_name(block) + ".delta", "delta", item_["input"]);
      bytes += item_event(block, done, "input", item_["input"]);
    } else if (block.kind == Kind::call) {
      bytes += item_event(block, done, "arguments", block.text);
    } else {
      bytes += item_event(block, done, "text", block.text);
      bytes += item_event(block, "response.content_part.done", "part", part_json(block));
    }
    return bytes += numbered("response.output_item.done", {{"output_index", block.index}, {"item", item_}});
  }

  bool is_custom_call() const { return item_.contains("input"); }

  std::string stream_name(const Block& block) const {
    if (block.kind == Kind::reasoning) return "response.reasoning_text";
    if (block.kind == Kind::content) return "response.output_text";
    return is_custom_call() ? "response.custom_tool_call_input" : "response.function_call_arguments";
  }

  Json empty_item(const Block& block) const {
    const auto item = [](const char* type, std::string_view prefix, const Json& fields) {
      Json whole = {{"id", fresh_id(prefix)}, {"type", type}, {"status", "in_progress"}};
      whole.update(fields);
      return whole;
    };
    if (block.kind == Kind::reasoning)
      return item("reasoning", "rs_", {{"summary", Json::array()}, {"content", Json::array()}});
    if (block.kind == Kind::content)
      return item("message", "msg_", {{"role", "assistant"}, {"content", Json::array()}});
    const ClientTool tool = tools_.find(block.name);
    Json call = {{"call_id", fresh_id("call_")}, {"name", tool.name}, {tool.is_custom ? "input" : "arguments", ""}};
    if (!tool.group.empty()) call["namespace"] = tool.group;
    return tool.is_custom ? item("custom_tool_call", "ctc_", call) : item("function_call", "fc_", call);
  }

  // Also adds it to the response.
  void fill_item(const Block& block, bool is_complete) {
    if (block.kind == Kind::call) is_complete = is_whole_call(block);
    item_["status"] = is_complete ? "completed" : "incomplete";
    if (is_custom_call()) {
      item_["input"] = custom_input(block.text);
    } else if (block.kind == Kind::call) {
      item_["arguments"] = block.text;
    } else {
      item_["content"].push_back(part_json(block));
    }
    response_["output"].push_back(item_);
  }

  void finish(const Reply& reply, const Answer& answer) {
    if (reply.finish_reason == FinishReason::stop) {
      response_["status"] = "completed";
      response_["completed_at"] = unix_seconds();
    } else {
      response_["status"] = "incomplete";
      response_["incomplete_details"]["reason"] =
          reply.finish_reason == FinishReason::loop ? "loop" : "max_output_tokens";
    }
    response_["usage"] = {
        {"input_tokens", answer.prompt_tokens},
        {"input_tokens_details", {{"cached_tokens", reply.timings.cache_n}, {"cache_write_tokens", 0}}},
        {"output_tokens", reply.tokens.size()},
        {"output_tokens_details", {{"reasoning_tokens", answer.reasoning_tokens}}},
        {"total_tokens", answer.prompt_tokens + reply.tokens.size()}};
    response_["timings"] = timings_json(reply.timings, answer);
  }

  std::string item_event(const Block& block, const std::string& type, const char* key, const Json& value) {
    Json fields = {{"item_id", item_["id"]}, {"output_index", block.index}, {key, value}};
    if (block.kind != Kind::call) fields["content_index"] = 0;
    if (type.starts_with("response.output_text")) fields["logprobs"] = Json::array();
    if (type == "response.function_call_arguments.done") fields["name"] = item_["name"];
    return numbered(type, fields);
  }

  std::string numbered(const std::string& type, const Json& fields) {
    Json data = {{"type", type}, {"sequence_number", events_++}};
    data.update(fields);
    return event(data, type);
  }

  Toolbox tools_;
  Json response_;
  Json item_;  // the latest
  int events_ = 0;
};

}  // namespace

std::unique_ptr<Wire> responses_wire(const std::string& model, const Field& body, Toolbox tools) {
  return std::make_unique<ResponsesWire>(repeated_settings(model, body), std::move(tools));
}

}  // namespace hunch::server
