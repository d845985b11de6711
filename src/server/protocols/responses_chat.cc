#include "server/protocols/responses_chat.h"

#include <fmt/core.h>

#include "server/output_fields.h"
#include "server/protocols/transcript.h"

namespace hunch::server {
namespace {

constexpr char kNothingStored[] = "is not supported, because nothing is stored: send the whole conversation as 'input'";

void refuse_other_responses(const Field& body) {
  for (const char* name : {"previous_response_id", "conversation", "prompt"}) {
    if (body[name]) body[name].refuse(kNothingStored);
  }
  for (const char* name : {"context_management", "moderation"}) {
    if (!body[name].json().empty()) body[name].refuse("is not supported");
  }
  if (body["max_output_tokens"].count().value_or(0) < 0) body["max_output_tokens"].refuse("must not be negative");
  if (body["background"].boolean().value_or(false)) body["background"].refuse("is not supported");
  if (body["truncation"].string().value_or("disabled") != "disabled") body["truncation"].refuse("must be 'disabled'");
  constexpr char kNoLogProbs[] = "asks for log-probabilities, which only /v1/chat/completions gives";
  if (body["top_logprobs"].count().value_or(0) != 0) body["top_logprobs"].refuse(kNoLogProbs);
  for (const Field& extra : body["include"].items()) {
    if (extra.text() == "message.output_text.logprobs") extra.refuse(kNoLogProbs);
  }
}

void add_reasoning_item(Transcript& transcript, const Field& item) {
  std::string text;
  for (const Field& source : {item["content"], item["summary"]}) {
    if (!text.empty()) break;
    if (source.json().is_string()) text = source.text();
    if (!source.json().is_array()) continue;
    for (const Field& part : source.items()) text.append(text.empty() ? "" : "\n").append(part["text"].text());
  }
  if (!text.empty()) transcript.add({{"role", "assistant"}, {"content", ""}, {"reasoning_content", std::move(text)}});
}

void add_call_item(Transcript& transcript, const Field& item) {
  const ClientTool tool = {item["namespace"].string().value_or(""), item["name"].text()};
  const bool is_custom = item["type"].text() == "custom_tool_call";
  Json arguments = is_custom ? Json{{kCustomInput, item["input"].text()}} : item["arguments"].json();
  const Json call = past_call(item["call_id"].text(), tool.flat_name(), std::move(arguments));
  transcript.add({{"role", "assistant"}, {"content", ""}, {"tool_calls", Json::array({call})}});
}

// What one of Codex's agents sends to another. Its payload is `encrypted_content`, which only OpenAI's server encrypts.
Json agent_message_parts(const Field& content) {
  constexpr std::string_view kCiphertextStart = "gAAAAA";
  if (!content.json().is_array()) return read_parts(content);
  Json parts = Json::array();
  for (const Field& part : content.items()) {
    if (part["type"].text() != "encrypted_content") {
      parts.push_back(read_part(part));
      continue;
    }
    const std::string payload = part["encrypted_content"].text();
    parts.push_back(payload.starts_with(kCiphertextStart) ? "[encrypted content omitted]" : payload);
  }
  return parts;
}

void add_item(Transcript& transcript, Toolbox& tools, const Field& item) {
  const std::string type = item["type"].string().value_or(item["id"] && !item["role"] ? "item_reference" : "message");
  if (type == "message") {
    const std::string role = item["role"].text();
    if (role != "system" && role != "developer" && role != "user" && role != "assistant")
      item["role"].refuse("must be 'user', 'assistant', 'system' or 'developer'");
    transcript.add(role, read_parts(item["content"]));
  } else if (type == "agent_message") {
    transcript.add("user", agent_message_parts(item["content"]));
  } else if (type == "current_time_reminder") {
    transcript.add("developer", "The time is " + item["current_time"].text());
  } else if (type == "reasoning") {
    add_reasoning_item(transcript, item);
  } else if (type == "function_call" || type == "custom_tool_call") {
    add_call_item(transcript, item);
  } else if (type == "function_call_output" || type == "custom_tool_call_output") {
    transcript.add_result(item["call_id"], read_parts(item["output"], true));
  } else if (type == "additional_tools" || type == "tool_search_output") {
    tools.add(item["tools"]);
  } else if (type.ends_with("_call_output") || type == "program_output" || type == "mcp_approval_response") {
    transcript.add("user", hosted_record(item));
  } else if (type.ends_with("_call") || type == "program" || type.starts_with("mcp_")) {
    transcript.add("assistant", hosted_record(item));
  } else if (type == "item_reference") {
    item.refuse(fmt::format("is a reference, which {}", kNothingStored));
  } else {
    item["type"].refuse(fmt::format("is '{:.64}', which is not supported", type));
  }
}

// An item of an earlier response, unlike a message that the client wrote for the model to go on from.
bool is_finished_output(const Field& item) {
  if (const Field status = item["status"]) return status.json() == "completed";
  if (item["type"].string().value_or("message") != "message") return true;
  const Json& content = item["content"].json();
  return content.is_array() && !content.empty() && content[0].contains("type") && content[0]["type"] == "output_text";
}

void read_input(const Field& body, Toolbox& tools, Chat& chat) {
  Transcript transcript;
  if (const Field instructions = body["instructions"]; !instructions.string().value_or("").empty())
    transcript.add("system", instructions.json());
  const Field input = body["input"];
  if (input.required().json().is_string()) {
    transcript.add("user", input.json());
  } else {
    if (!input.json().is_array()) input.refuse("must be a string or an array of items");
    const std::vector<Field> items = input.items();
    for (const Field& item : items) add_item(transcript, tools, item);
    if (!items.empty() && is_finished_output(items.back())) chat.continue_final_message = false;
  }
  chat.messages_json = std::move(transcript).take();
}

ToolChoice read_choice_mode(const Field& mode) {
  const std::string name = mode.string().value_or("auto");
  if (name == "auto") return {};
  if (name == "none") return {ToolChoice::Kind::none};
  if (name == "required") return {ToolChoice::Kind::required};
  mode.refuse("must be 'auto', 'none' or 'required'");
}

ToolChoice read_responses_tool_choice(const Field& choice, Toolbox& tools) {
  if (!choice.json().is_object()) return read_choice_mode(choice);
  const std::string type = choice["type"].text();
  if (type == "function" || type == "custom") return {ToolChoice::Kind::named, read_client_tool(choice).flat_name()};
  if (type != "allowed_tools") choice["type"].refuse("must be 'function', 'custom' or 'allowed_tools'");
  tools.keep_only(choice["tools"]);
  return read_choice_mode(choice["mode"]);
}

OutputFormat read_text_format(const Field& body) {
  const Field format = body["text"]["format"];
  const std::string type = format ? format["type"].text() : "text";
  if (type == "text") return read_output_format(body);
  if (type == "json_object") return {OutputFormat::Kind::json_object};
  if (type == "json_schema") return {OutputFormat::Kind::json_schema, write_json(format["schema"].required().json())};
  format["type"].refuse("must be 'text', 'json_object' or 'json_schema'");
}

}  // namespace

Chat read_responses_chat(const Field& body, Toolbox& tools) {
  refuse_other_responses(body);
  tools.add(body["tools"]);
  Chat chat;
  read_input(body, tools, chat);
  chat.tool_choice = read_responses_tool_choice(body["tool_choice"], tools);
  chat.tools_json = tools.functions_json();
  chat.parallel_tool_calls = body["parallel_tool_calls"].boolean().value_or(true);
  chat.output = read_text_format(body);
  return chat;
}

}  // namespace hunch::server
