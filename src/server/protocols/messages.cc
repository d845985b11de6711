// Anthropic's Messages API.

#include <fmt/core.h>

#include "server/common_fields.h"
#include "server/protocols/messages_wire.h"
#include "server/protocols/transcript.h"
#include "server/routes.h"

namespace hunch::server {
namespace {

std::string content_text(const Field& content);

std::string titled(const Field& block, std::string_view text) {
  std::string whole = block["title"].string().value_or("");
  add_paragraph(whole, text);
  return whole;
}

// What the model can read of a block.
std::string block_text(const Field& block) {
  const std::string type = block["type"].text();
  if (type == "text") return block["text"].text();
  if (type == "tool_reference") return block["tool_name"].text();
  if (type == "search_result") return titled(block, content_text(block["content"]));
  if (type == "document") {
    const Field source = block["source"];
    if (source["type"].string() == "text") return titled(block, source["data"].text());
    if (source["type"].string() == "content") return titled(block, content_text(source["content"]));
  }
  return omitted_note(type);
}

std::vector<Field> blocks_in(const Field& content) {
  if (content && !content.json().is_array()) content.refuse("must be a string or an array of blocks");
  return content.items();
}

std::string content_text(const Field& content) {
  if (content.json().is_string()) return content.text();
  std::string text;
  for (const Field& block : blocks_in(content)) add_paragraph(text, block_text(block));
  return text;
}

// Claude Code's billing header is not meant for the model. It differs between requests and between conversations, at
// the very start of the prompt, so the prefix cache holds only without it.
std::string system_text(const Field& system) {
  std::string text = content_text(system);
  const std::string_view line = std::string_view(text).substr(0, text.find('\n'));
  if (line.starts_with("x-anthropic-billing-header:") && line.ends_with(';'))
    return text.erase(0, text.find_first_not_of('\n', line.size()));
  return without_billing_stamp(std::move(text));  // which a proxy may have joined to the instructions
}

// Templates have no place for `is_error`, so the text has to say it.
std::string result_text(const Field& block) {
  const std::string text = content_text(block["content"]);
  return block["is_error"].boolean().value_or(false) && !text.starts_with("Error") ? "Error: " + text : text;
}

void add_block(Transcript& transcript, const std::string& role, const Field& block) {
  const std::string type = block["type"].text();
  const auto expect_role = [&](std::string_view expected) {
    if (role != expected) block.refuse(fmt::format("is a {} block, which needs the role '{}'", type, expected));
  };
  if (type == "tool_result") {
    expect_role("user");
    transcript.add_result(block["tool_use_id"].text(), result_text(block));
  } else if (type == "tool_use") {
    expect_role("assistant");
    const Field input = block["input"];
    if (!input.json().is_object()) input.refuse("must be an object");
    transcript.add_call(block["id"].text(), read_tool_name(block["name"]), input.json());
  } else if (type == "thinking") {
    expect_role("assistant");
    transcript.add_reasoning(block["thinking"].text());
  } else if (type != "redacted_thinking") {
    transcript.add_text(role, block_text(block));
  }
}

void read_conversation(const Field& body, Chat& chat) {
  Transcript transcript;
  transcript.add_text("system", system_text(body["system"]));
  const std::vector<Field> messages = body["messages"].required().items();
  if (messages.empty()) body["messages"].refuse("must not be empty");
  for (const Field& message : messages) {
    const std::string role = message["role"].text();
    if (role != "user" && role != "assistant" && role != "system")
      message["role"].refuse("must be 'user', 'assistant' or 'system'");
    if (const Field content = message["content"]; content.required().json().is_string()) {
      transcript.add_text(role, content.text());
    } else {
      for (const Field& block : blocks_in(content)) add_block(transcript, role, block);
    }
  }
  if (transcript.ends_with_call()) messages.back().refuse("leaves a tool_use without its tool_result");
  chat.messages_json = transcript.messages_json();
  chat.continue_final_message = transcript.ends_with("assistant");
}

std::string read_anthropic_tools(const Field& given) {
  Json tools = Json::array();
  for (const Field& tool : given.items()) {
    // The other types, such as web search, are defined or run by Anthropic.
    if (tool["type"].string().value_or("custom") != "custom") continue;
    tools.push_back(
        function_tool(read_tool_name(tool["name"]), tool["description"].string().value_or(""), tool["input_schema"]));
  }
  return tools.empty() ? std::string() : write_json(tools);
}

ToolChoice read_tool_choice(const Field& choice) {
  const std::string type = choice ? choice["type"].text() : "auto";
  if (type == "auto") return {};
  if (type == "none") return {ToolChoice::Kind::none};
  if (type == "any") return {ToolChoice::Kind::required};
  if (type == "tool") return {ToolChoice::Kind::named, choice["name"].text()};
  choice["type"].refuse("must be 'auto', 'any', 'tool' or 'none'");
}

void read_thinking(const Visit& visit, Chat& chat) {
  const Field thinking = visit.body["thinking"];
  Json variables = thinking_variables(visit, visit.body["output_config"]["effort"], static_cast<bool>(thinking));
  const std::string type = thinking ? thinking["type"].text() : "adaptive";
  if (type == "enabled" || type == "disabled") {
    variables["enable_thinking"] = type == "enabled";
  } else if (type != "adaptive" && type != "between_tools") {
    thinking["type"].refuse("must be 'enabled', 'disabled', 'adaptive' or 'between_tools'");
  }
  if (const std::optional<int> budget = thinking["budget_tokens"].count()) {
    if (*budget < 0) thinking["budget_tokens"].refuse("must not be negative");
    chat.reasoning_budget = *budget;
  }
  if (!variables.empty()) chat.template_kwargs_json = write_json(variables);
}

OutputFormat read_format(const Field& body) {
  const Field format = body["output_config"]["format"] ? body["output_config"]["format"] : body["output_format"];
  if (!format) return read_output_format(body);
  if (format["type"].text() != "json_schema") format["type"].refuse("must be 'json_schema'");
  return {OutputFormat::Kind::json_schema, write_json(format["schema"].required().json())};
}

Chat read_chat(const Visit& visit) {
  const Field& body = visit.body;
  for (const char* name : {"mcp_servers", "container", "compaction", "thread", "resumption"}) {
    if (!body[name].json().empty()) body[name].refuse("is not supported");
  }
  Chat chat;
  read_conversation(body, chat);
  read_thinking(visit, chat);
  chat.tools_json = read_anthropic_tools(body["tools"]);
  chat.tool_choice = read_tool_choice(body["tool_choice"]);
  chat.parallel_tool_calls = !body["tool_choice"]["disable_parallel_tool_use"].boolean().value_or(false);
  chat.output = read_format(body);
  return chat;
}

// The usual refusal, led by Anthropic's wording, at which Claude Code compacts the conversation.
HttpResponse overflow_response(int prompt_tokens, int context) {
  const Refusal refusal(Refusal::Overflow{prompt_tokens, context});
  HttpResponse response = refusal.response();
  Json body = read_json(response.body);
  body["error"]["message"] =
      fmt::format("prompt is too long: {} tokens > {} maximum; {}", prompt_tokens, context - 1, refusal.what());
  response.body = write_json(body);
  return response;
}

}  // namespace

void messages(const Visit& visit) {
  Call call = chat_call(visit, read_chat(visit));
  for (const Field& stop : visit.body["stop_sequences"].items()) call.request.stop.push_back(stop.text());
  const int prompt_tokens = static_cast<int>(call.request.prompt.size());
  if (const int context = visit.served.generator.context(); prompt_tokens >= context)
    return visit.exchange->respond(overflow_response(prompt_tokens, context));
  std::unique_ptr<Wire> wire = messages_wire(visit.served.settings.name, call.request.max_tokens);
  answer(visit, std::move(call), std::move(wire));
}

void count_tokens(const Visit& visit) {
  const PreparedChat prepared = visit.served.chat.prepare(with_chat_options(visit, read_chat(visit)));
  respond(visit, {{"input_tokens", prepared.request.prompt.size()}});
}

}  // namespace hunch::server
