#include "server/protocols/openai_chat.h"

#include <algorithm>
#include <set>

#include "server/common_fields.h"
#include "server/unsupported_fields.h"

namespace hunch::server {
namespace {

constexpr Unsupported kUnsupportedInChat[] = {
    {"functions", "use 'tools'"},
    {"function_call", "use 'tool_choice'"},
    {"audio", "replies are text"},
    {"moderation", "leave it out"},
};

constexpr std::pair<std::string_view, std::string_view> kUnseenParts[] = {
    {"image_url", "image"}, {"input_image", "image"}, {"image", "image"},     {"input_audio", "audio"},
    {"audio_url", "audio"}, {"input_video", "video"}, {"video_url", "video"}, {"file", "file"},
    {"input_file", "file"}, {"document", "document"},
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

std::string text_of_part(const Field& part) {
  if (part.json().is_string()) return part.text();
  const std::string type = part["type"].text();
  if (type == "text" || type == "input_text" || type == "output_text") return part["text"].text();
  if (type == "refusal") return part["refusal"].text();
  for (const auto& [name, kind] : kUnseenParts) {
    if (type == name) return omitted_note(kind);
  }
  part["type"].refuse("is not a known kind of content");
}

// Parts are joined by line ends, as llama.cpp joins them.
std::string read_content(const Field& content) {
  if (content.json().is_string()) return content.text();
  if (content && !content.json().is_array()) content.refuse("must be a string, a list of parts or null");
  std::string text;
  for (const Field& part : content.items()) text.append(text.empty() ? "" : "\n").append(text_of_part(part));
  return text;
}

// Other members go to the template as they are.
Json read_message(const Field& message) {
  const std::string role = message["role"].text();
  Json json = Json::object();
  for (const auto& member : message.json().items()) {
    if (member.key() != "content") {
      json[member.key()] = member.value();
      continue;
    }
    std::string content = read_content(message["content"]);
    json["content"] = role == "system" ? without_billing_stamp(std::move(content)) : std::move(content);
  }
  return json;
}

bool is_blank(const Field& text) { return text.string().value_or("").empty(); }

// The reply goes on from a last message of the assistant's, unless that called tools. An empty one is the placeholder
// that some apps keep for the reply, and goes.
void read_messages(const Field& body, Chat& chat) {
  Json messages = Json::array();
  for (const Field& message : body["messages"].required().items()) messages.push_back(read_message(message));
  if (messages.empty()) body["messages"].refuse("must not be empty");

  const Field last(messages.back());
  const bool is_open = last["role"].text() == "assistant" && last["tool_calls"].json().empty();
  chat.continue_final_message = body["continue_final_message"].boolean().value_or(is_open);
  chat.add_generation_prompt = body["add_generation_prompt"].boolean().value_or(true);
  if (*chat.continue_final_message && is_open && messages.size() > 1 && is_blank(last["content"]) &&
      is_blank(last["reasoning_content"])) {
    messages.erase(messages.size() - 1);
    chat.continue_final_message = false;
    chat.add_generation_prompt = true;
  }
  chat.messages_json = write_json(messages);
}

std::string function_name(const Field& tool) {
  if (tool["type"].string().value_or("function") != "function")
    tool["type"].refuse("is not supported: only functions are");
  return tool["function"]["name"].text();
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
