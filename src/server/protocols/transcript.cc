#include "server/protocols/transcript.h"

#include <fmt/core.h>

#include "server/refusal.h"

namespace hunch::server {
namespace {

constexpr size_t kMaxNameBytes = 256;

}  // namespace

void Transcript::add_text(std::string_view role, std::string_view text) {
  // An empty turn of the user's still asks for a reply.
  if (!text.empty() || role == "user") add_paragraph(turn_of(role).content, text);
}

void Transcript::add_reasoning(std::string_view text) {
  if (!text.empty()) add_paragraph(turn_of("assistant").reasoning, text);
}

void Transcript::add_call(const std::string& id, const std::string& name, Json arguments) {
  names_[id] = name;
  turn_of("assistant")
      .calls.push_back(
          {{"id", id}, {"type", "function"}, {"function", {{"name", name}, {"arguments", std::move(arguments)}}}});
}

void Transcript::add_result(const std::string& call_id, std::string text) {
  turns_.push_back({.role = "tool", .content = std::move(text), .call_id = call_id});
}

std::string Transcript::messages_json() const {
  Json messages = Json::array();
  for (const Turn& turn : turns_) {
    Json message = {{"role", turn.role}, {"content", turn.content}};
    if (!turn.reasoning.empty()) message["reasoning_content"] = turn.reasoning;
    if (!turn.calls.empty()) message["tool_calls"] = turn.calls;
    if (turn.role == "tool") {
      message["tool_call_id"] = turn.call_id;
      if (const auto name = names_.find(turn.call_id); name != names_.end()) message["name"] = name->second;
    }
    messages.push_back(std::move(message));
  }
  return write_json(messages);
}

Transcript::Turn& Transcript::turn_of(std::string_view role) {
  if (!ends_with(role)) turns_.push_back({.role = std::string(role)});
  return turns_.back();
}

void add_paragraph(std::string& text, std::string_view paragraph) {
  if (!text.empty() && !paragraph.empty()) text += "\n\n";
  text += paragraph;
}

std::string read_tool_name(const Field& name) {
  std::string text = name.text();
  if (text.empty() || text.size() > kMaxNameBytes)
    name.refuse(fmt::format("must have from 1 to {} bytes", kMaxNameBytes));
  return text;
}

Json function_tool(const std::string& name, const std::string& description, const Field& parameters) {
  if (parameters && !parameters.json().is_object()) parameters.refuse("must be an object");
  const Json none = {{"type", "object"}, {"properties", Json::object()}};
  return {{"type", "function"},
          {"function",
           {{"name", name}, {"description", description}, {"parameters", parameters ? parameters.json() : none}}}};
}

std::optional<Json> parse_arguments(std::string_view text) {
  if (text.empty()) return Json::object();
  try {
    Json arguments = read_json(text);
    if (arguments.is_object()) return arguments;
    return std::nullopt;
  } catch (const Refusal&) {
    return std::nullopt;
  }
}

Json effort_variables(const Field& effort) {
  Json variables = Json::object();
  const std::optional<std::string> level = effort.string();
  if (level == "none") {
    variables["enable_thinking"] = false;
  } else if (level) {
    variables["reasoning_effort"] = *level;
  }
  return variables;
}

}  // namespace hunch::server
