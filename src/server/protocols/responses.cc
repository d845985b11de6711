// OpenAI's Responses API, without its stored state.

#include <fmt/core.h>

#include "server/common_fields.h"
#include "server/http/syntax.h"
#include "server/protocols/responses_wire.h"
#include "server/protocols/transcript.h"
#include "server/routes.h"

namespace hunch::server {
namespace {

constexpr char kNothingStored[] = "is not supported, because nothing is stored: send the whole conversation as 'input'";

void refuse_unsupported(const Field& body) {
  for (const char* name : {"previous_response_id", "conversation", "prompt"}) {
    if (body[name]) body[name].refuse(kNothingStored);
  }
  for (const char* name : {"context_management", "moderation"}) {
    if (!body[name].json().empty()) body[name].refuse("is not supported");
  }
  if (body["background"].boolean().value_or(false)) body["background"].refuse("is not supported");
  if (body["truncation"].string().value_or("disabled") != "disabled") body["truncation"].refuse("must be 'disabled'");
  constexpr char kNoLogProbs[] = "asks for log-probabilities, which only /v1/chat/completions gives";
  if (body["top_logprobs"].count().value_or(0) != 0) body["top_logprobs"].refuse(kNoLogProbs);
  for (const Field& extra : body["include"].items()) {
    if (extra.text() == "message.output_text.logprobs") extra.refuse(kNoLogProbs);
  }
}

std::string part_text(const Field& part) {
  const std::string type = part["type"].text();
  if (type == "text" || type.ends_with("_text")) return part["text"].text();
  if (type == "refusal") return part["refusal"].text();
  constexpr std::string_view kPrefix = "input_";
  return omitted_note(type.starts_with(kPrefix) ? type.substr(kPrefix.size()) : type);
}

std::string item_text(const Field& content) {
  if (content.json().is_string()) return content.text();
  if (content && !content.json().is_array()) content.refuse("must be a string or an array of parts");
  std::string text;
  for (const Field& part : content.items()) add_paragraph(text, part_text(part));
  return text;
}

void add_message(Transcript& transcript, const Field& item) {
  std::string role = item["role"].text();
  if (role == "developer") role = "system";
  if (role != "system" && role != "user" && role != "assistant")
    item["role"].refuse("must be 'user', 'assistant', 'system' or 'developer'");
  transcript.add_text(role, item_text(item["content"].required()));
}

void add_call(Transcript& transcript, const Field& item) {
  const ClientTool tool = read_client_tool(item);
  const std::string text = item[tool.is_custom ? "input" : "arguments"].text();
  // A call that was cut off comes back with the history, and must not end the conversation.
  std::optional<Json> arguments = tool.is_custom ? std::nullopt : parse_arguments(text);
  transcript.add_call(item["call_id"].text(), tool.flat_name(),
                      std::move(arguments).value_or(Json{{kCustomInput, text}}));
}

void add_item(Transcript& transcript, Toolbox& tools, const Field& item) {
  const std::string type = item["type"].string().value_or(item["id"] && !item["role"] ? "item_reference" : "message");
  if (type == "message") {
    add_message(transcript, item);
  } else if (type == "reasoning") {
    const std::string text = item_text(item["content"]);
    transcript.add_reasoning(text.empty() ? item_text(item["summary"]) : text);
  } else if (type == "function_call" || type == "custom_tool_call") {
    add_call(transcript, item);
  } else if (type == "function_call_output" || type == "custom_tool_call_output") {
    transcript.add_result(item["call_id"].string().value_or(""), item_text(item["output"].required()));
  } else if (type == "additional_tools" || type == "tool_search_output") {
    tools.add(item["tools"]);
  } else if (type.ends_with("_call") || type.starts_with("mcp_")) {  // of a hosted tool, in another server's turn
    transcript.add_text("assistant", omitted_note(type));
  } else if (type.ends_with("_call_output")) {
    transcript.add_text("user", omitted_note(type));
  } else if (type == "item_reference") {
    item.refuse(fmt::format("is a reference, which {}", kNothingStored));
  } else {
    item["type"].refuse(fmt::format("is '{:.64}', which is not supported", type));
  }
}

std::string read_input(const Field& body, Toolbox& tools) {
  Transcript transcript;
  transcript.add_text("system", body["instructions"].string().value_or(""));
  const Field input = body["input"];
  if (input.required().json().is_string()) {
    transcript.add_text("user", input.text());
  } else {
    if (!input.json().is_array()) input.refuse("must be a string or an array of items");
    for (const Field& item : input.items()) add_item(transcript, tools, item);
  }
  return transcript.messages_json();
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

Json repeated_settings(const Visit& visit) {
  Json settings = {{"model", visit.served.settings.name},
                   {"store", false},
                   {"parallel_tool_calls", true},
                   {"tool_choice", "auto"},
                   {"tools", Json::array()}};
  for (const char* name : {"parallel_tool_calls", "tool_choice", "tools", "instructions", "max_output_tokens",
                           "metadata", "reasoning", "temperature", "text", "top_p"}) {
    if (const Field given = visit.body[name]; given || !settings.contains(name)) settings[name] = given.json();
  }
  return settings;
}

}  // namespace

void responses(const Visit& visit) {
  const Field& body = visit.body;
  refuse_unsupported(body);
  Toolbox tools;
  tools.add(body["tools"]);
  Chat chat;
  chat.messages_json = read_input(body, tools);
  chat.tool_choice = read_responses_tool_choice(body["tool_choice"], tools);
  chat.tools_json = tools.functions_json();
  chat.parallel_tool_calls = body["parallel_tool_calls"].boolean().value_or(true);
  const Field effort = body["reasoning"]["effort"];
  chat.template_kwargs_json = write_json(thinking_variables(visit, effort, static_cast<bool>(effort)));
  chat.output = read_text_format(body);

  Call call = chat_call(visit, std::move(chat));
  if (const std::optional<int> limit = body["max_output_tokens"].count()) {
    if (*limit < 0) body["max_output_tokens"].refuse("must not be negative");
    call.request.max_tokens = limit;
  }
  std::unique_ptr<Wire> wire = responses_wire(repeated_settings(visit), std::move(tools));
  // Codex drops old turns only if it hears of an overflow in the stream. After a 400 it is stuck.
  const Refusal::Overflow size{static_cast<int>(call.request.prompt.size()), visit.served.generator.context()};
  Exchange& exchange = *visit.exchange;
  const bool is_codex = lower_case(exchange.request().header("originator")).starts_with("codex");
  if (call.streams && size.prompt_tokens >= size.context && is_codex) {
    exchange.start_stream(wire->ping());
    exchange.send(wire->opening({}));
    exchange.send(wire->failure(Refusal(size)));
    return exchange.end_stream();
  }
  answer(visit, std::move(call), std::move(wire));
}

}  // namespace hunch::server
