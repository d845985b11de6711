#include "text/chat/conversation.h"

#include <algorithm>

#include "text/chat/fields.h"
#include "text/jinja/json_reader.h"
#include "text/jinja/strings.h"

namespace hunch::text {
namespace {

using jinja::Dict;
using jinja::Items;
using jinja::Origin;
using jinja::reject;
using jinja::Value;
using Kind = Value::Kind;

constexpr std::string_view kRoles[] = {"system", "developer", "user", "assistant", "tool"};

Origin origin_of_role(std::string_view role) {
  if (std::find(std::begin(kRoles), std::end(kRoles), role) == std::end(kRoles)) {
    reject("unknown role '{}': use system, developer, user, assistant or tool", role);
  }
  return role == "assistant" ? Origin::assistant : Origin::request;
}

Value with_origin(const Value& value, Origin origin) {
  if (value.is_string()) return Value::string(value.as_string(), origin);
  if (value.is(Kind::list)) {
    Items items = value.as_items();
    for (Value& item : items) item = with_origin(item, origin);
    return Value::list(std::move(items));
  }
  if (!value.is(Kind::dict)) return value;
  Dict entries;
  for (const auto& [key, item] : value.as_dict()) entries.set(with_origin(key, origin), with_origin(item, origin));
  return Value::dict(std::move(entries));
}

// Every template takes a string, and only some take parts.
Value read_content(const Value& content, const std::string& place) {
  if (content.is_string()) return content;
  if (!content.is(Kind::list)) reject("{} must be a string or an array of parts, not {}", place, content.kind_name());
  jinja::Text text;
  for (const Value& part : content.as_items()) {
    expect(part, Kind::dict, "a part of " + place);
    const Value type = expect(field(part.as_dict(), "type"), Kind::string, "the type of a part of " + place);
    if (type.as_string() != "text") {
      fail(ErrorKind::unsupported, "{} has a part of type '{}', and only text is supported", place, type.as_string());
    }
    text.append(expect(field(part.as_dict(), "text"), Kind::string, "the text of a part of " + place).as_text());
  }
  return Value(std::move(text));
}

Value read_tool_call(const Value& given, Origin origin, const std::string& place) {
  Dict call = expect(given, Kind::dict, place).as_dict();
  Dict function = expect(field(call, "function"), Kind::dict, place + ".function").as_dict();
  expect(field(function, "name"), Kind::string, place + ".function.name");
  const std::string arguments_place = place + ".function.arguments";
  Value arguments = field(function, "arguments");
  if (arguments.is_string()) {
    const bool is_blank = jinja::strip(arguments.as_string(), jinja::Side::left).empty();
    arguments = is_blank ? Value::none() : jinja::read_json(arguments.as_string(), origin, arguments_place);
  }
  set_field(function, "arguments",
            arguments.is_none() ? Value::dict({}) : expect(arguments, Kind::dict, arguments_place));
  set_field(call, "function", Value::dict(std::move(function)));
  return Value::dict(std::move(call));
}

// Templates differ in which name they read.
void spread_reasoning(Dict& fields, const std::string& place) {
  for (const char* name : {"reasoning_content", "thinking", "reasoning"}) {
    const Value reasoning = field(fields, name);
    if (reasoning.is_none()) continue;
    expect(reasoning, Kind::string, place + '.' + name);
    set_field(fields, "reasoning_content", reasoning);
    return set_field(fields, "thinking", reasoning);
  }
}

Turn read_turn(const Value& message, const std::string& place) {
  expect(message, Kind::dict, place);
  const Value role = expect(field(message.as_dict(), "role"), Kind::string, place + ".role");
  const Origin origin = origin_of_role(role.as_string());
  Dict fields;
  for (const auto& [key, value] : message.as_dict()) {
    if (!value.is_none()) fields.set(with_origin(key, origin), with_origin(value, origin));
  }
  const Value content = field(fields, "content");
  if (content.is_none() && origin != Origin::assistant) reject("{} has no content", place);
  set_field(fields, "content", content.is_none() ? Value::string("") : read_content(content, place + ".content"));
  spread_reasoning(fields, place);
  if (const Value given = field(fields, "tool_calls"); !given.is_none()) {
    Items calls = expect(given, Kind::list, place + ".tool_calls").as_items();
    for (size_t i = 0; i < calls.size(); ++i)
      calls[i] = read_tool_call(calls[i], origin, fmt::format("{}.tool_calls[{}]", place, i));
    // Many templates take the key itself to mean that there is a call.
    if (calls.empty()) {
      fields.erase(Value::string("tool_calls"));
    } else {
      set_field(fields, "tool_calls", Value::list(std::move(calls)));
    }
  }
  Turn turn(std::move(fields));
  turn.set_role(role.as_string());  // trusted once checked, because some templates build a marker from it
  return turn;
}

// None if absent or empty.
Value read_part(std::string_view json, Kind kind, std::string_view name) {
  const Value value = json.empty() ? Value::none() : jinja::read_json(json, Origin::request, name);
  return value.is_none() || !expect(value, kind, name).is_true() ? Value::none() : value;
}

Dict read_variables(const ChatRequest& request) {
  Dict variables;
  set_field(variables, "tools", read_part(request.tools_json, Kind::list, "tools"));
  set_field(variables, "documents", read_part(request.documents_json, Kind::list, "documents"));
  set_field(variables, "add_generation_prompt",
            Value::boolean(request.add_generation_prompt && !request.continue_final_message));
  const Value more = read_part(request.template_kwargs_json, Kind::dict, "chat_template_kwargs");
  if (more.is_none()) return variables;
  for (const auto& [name, value] : more.as_dict()) {
    if (variables.find(name) || name.as_string() == "messages")
      reject("chat_template_kwargs cannot set '{}'", name.as_string());
    variables.set(name, value);
  }
  return variables;
}

Conversation assemble(const Items& messages, const ChatRequest& request) {
  if (messages.empty()) reject("the conversation has no messages");
  Conversation conversation = {{}, read_variables(request), request.continue_final_message, request.now};
  for (size_t i = 0; i < messages.size(); ++i)
    conversation.turns.push_back(read_turn(messages[i], fmt::format("messages[{}]", i)));
  if (request.continue_final_message && conversation.turns.back().role() != "assistant") {
    reject("only an assistant's message can be continued");
  }
  return conversation;
}

}  // namespace

void Turn::add_to_content(const jinja::Text& text) {
  jinja::Text longer = content();
  longer.append(text);
  set_field(fields_, "content", Value(std::move(longer)));
}

Conversation read_conversation(std::span<const Message> messages) {
  Items values;
  for (const Message& message : messages) {
    Dict fields;
    set_field(fields, "role", Value::string(message.role));
    set_field(fields, "content", Value::string(message.content));
    values.push_back(Value::dict(std::move(fields)));
  }
  return assemble(values, {});
}

Conversation read_conversation(const ChatRequest& request) {
  const jinja::Sandbox sandbox(jinja::kMaxSteps);  // bounds the work on keys that were chosen to collide
  const Value messages = read_part(request.messages_json, Kind::list, "messages");
  return assemble(messages.is_none() ? Items() : messages.as_items(), request);
}

}  // namespace hunch::text
