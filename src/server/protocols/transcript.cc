#include "server/protocols/transcript.h"

#include <fmt/core.h>

#include <algorithm>

#include "server/common_fields.h"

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
  calls_[id] = {name, call_count_++};
  turn_of("assistant")
      .calls.push_back(
          {{"id", id}, {"type", "function"}, {"function", {{"name", name}, {"arguments", std::move(arguments)}}}});
}

void Transcript::add_result(const std::string& call_id, std::string text) {
  const auto found = calls_.find(call_id);
  const PastCall call = found != calls_.end() ? found->second : PastCall{.rank = call_count_};
  turns_.push_back(
      {.role = "tool", .content = std::move(text), .call_id = call_id, .name = call.name, .rank = call.rank});
}

std::string Transcript::messages_json() const {
  // Clients send results as they finish, but most templates show no ids, so only the order ties a result to its call.
  std::vector<const Turn*> order;
  order.reserve(turns_.size());
  for (const Turn& turn : turns_) order.push_back(&turn);
  const auto is_result = [](const Turn* turn) { return turn->role == "tool"; };
  for (auto end = order.begin(); end != order.end();) {
    const auto start = std::find_if(end, order.end(), is_result);
    end = std::find_if_not(start, order.end(), is_result);
    std::stable_sort(start, end, [](const Turn* a, const Turn* b) { return a->rank < b->rank; });
  }

  Json messages = Json::array();
  for (const Turn* next : order) {
    const Turn& turn = *next;
    Json message = {{"role", turn.role}, {"content", turn.content}};
    if (!turn.reasoning.empty()) message["reasoning_content"] = turn.reasoning;
    if (!turn.calls.empty()) message["tool_calls"] = turn.calls;
    if (is_result(next)) message["tool_call_id"] = turn.call_id;
    if (!turn.name.empty()) message["name"] = turn.name;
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

Json thinking_variables(const Visit& visit, const Field& effort, bool invites_thinking) {
  Json variables = Json::object();
  const std::string beneath = with_chat_options(visit, {}).template_kwargs_json;
  if (invites_thinking && (beneath.empty() || !read_json(beneath).contains("enable_thinking")))
    variables["enable_thinking"] = true;
  const std::optional<std::string> level = effort.string();
  if (level == "none") {
    variables["enable_thinking"] = false;
  } else if (level) {
    variables["reasoning_effort"] = *level;
  }
  return variables;
}

}  // namespace hunch::server
