#include "server/protocols/openai_chat.h"

#include <set>

#include "server/output_fields.h"
#include "server/protocols/transcript.h"
#include "server/unsupported_fields.h"

namespace hunch::server {
namespace {

constexpr Unsupported kUnsupportedInChat[] = {
    {"functions", "use 'tools'"},
    {"function_call", "use 'tool_choice'"},
    {"audio", "replies are text"},
    {"moderation", "leave it out"},
};

void refuse_other_kinds_of_reply(const Field& body) {
  refuse_unsupported(body, kUnsupportedInChat);
  for (const Field& modality : body["modalities"].items()) {
    if (modality.text() != "text") modality.refuse("is not supported: replies are text");
  }
  if (const Field search = body["web_search_options"]) search.refuse("is not supported: offer a search tool");
  if (const Field verbosity = body["verbosity"]; verbosity && verbosity.text() != "medium")
    verbosity.refuse("is not supported: ask for it in a message");
  if (const Field format = body["reasoning_format"]; format && format.text() != "auto" && format.text() != "deepseek")
    format.refuse("is not supported: reasoning always goes to 'reasoning_content'");
}

// Other members go to the template as they are.
Json read_message(const Field& message) {
  const std::string role = message["role"].text();
  Json json = Json::object();
  for (const auto& member : message.json().items()) {
    json[member.key()] = member.key() == "content"
                             ? read_parts(message["content"], role == "tool" || role == "function")
                             : member.value();
  }
  return json;
}

void read_messages(const Field& body, Chat& chat) {
  Transcript transcript;
  // Data sets keep it beside the messages, as Anthropic's API does.
  if (const Field system = body["system"]; system && !system.is_empty_string())
    transcript.add("system", read_parts(system));
  const std::vector<Field> messages = body["messages"].required().items();
  if (messages.empty()) body["messages"].refuse("must not be empty");
  for (const Field& message : messages) transcript.add(read_message(message));
  chat.messages_json = std::move(transcript).take();

  chat.continue_final_message = body["continue_final_message"].boolean();
  // As in llama.cpp, only `continue_final_message` turns a prefill off.
  const Field& last = messages.back();
  const bool is_prefill = !chat.continue_final_message.has_value() && last["role"].text() == "assistant" &&
                          last["tool_calls"].json().empty();
  chat.add_generation_prompt = body["add_generation_prompt"].boolean().value_or(true) || is_prefill;
}

std::string function_name(const Field& tool) {
  if (tool["type"].string().value_or("function") != "function")
    tool["type"].refuse("is not supported: only functions are");
  return (tool["name"] && !tool["function"] ? tool : tool["function"])["name"].text();
}

ToolChoice::Kind read_mode(const Field& mode) {
  const std::string name = mode.string().value_or("auto");
  if (name == "auto") return ToolChoice::Kind::automatic;
  if (name == "none") return ToolChoice::Kind::none;
  if (name != "required") mode.refuse("must be auto, none or required");
  return ToolChoice::Kind::required;
}

void read_tools(const Field& body, Chat& chat) {
  const Field choice = body["tool_choice"];
  std::optional<std::set<std::string>> allowed;
  if (!choice.json().is_object()) {
    chat.tool_choice.kind = read_mode(choice);
  } else if (choice["type"].string() == "allowed_tools") {
    chat.tool_choice.kind = read_mode(choice["allowed_tools"]["mode"]);
    allowed.emplace();
    for (const Field& tool : choice["allowed_tools"]["tools"].required().items()) allowed->insert(function_name(tool));
  } else {
    chat.tool_choice = {ToolChoice::Kind::named, function_name(choice)};
  }

  Json tools = Json::array();
  for (const Field& tool : body["tools"].items()) {
    const std::string name = function_name(tool);
    if (!allowed || allowed->contains(name)) tools.push_back(tool.json());
  }
  if (!tools.empty()) chat.tools_json = write_json(tools);
  chat.parallel_tool_calls = body["parallel_tool_calls"].boolean().value_or(true);
}

}  // namespace

Chat read_openai_chat(const Field& body) {
  refuse_other_kinds_of_reply(body);
  Chat chat;
  read_messages(body, chat);
  read_tools(body, chat);
  chat.output = read_output_format(body);
  return chat;
}

}  // namespace hunch::server
