#include "text/chat/conversation.h"

#include <algorithm>

#include "base/media_parts.h"
#include "text/chat/content.h"
#include "text/chat/fields.h"
#include "text/chat/history.h"
#include "text/chat/reply_planner.h"
#include "text/chat/tool_definitions.h"
#include "text/jinja/json_reader.h"
#include "text/jinja/strings.h"

namespace hunch::text {
namespace {

using jinja::Dict;
using jinja::Items;
using jinja::Origin;
using jinja::reject;
using jinja::Text;
using jinja::Value;
using Kind = Value::Kind;

// The result is trusted, because some templates build a marker from it.
std::string_view checked_role(std::string_view role) {
  if (role == "function") return "tool";  // OpenAI's older name
  for (const std::string_view known : {"system", "developer", "user", "assistant", "tool"}) {
    if (role == known) return known;
  }
  reject("unknown role '{:.64}': use system, developer, user, assistant or tool", role);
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

Value as_only_argument(const Value& input) {
  Dict arguments;
  set_field(arguments, "input", input);
  return Value::dict(std::move(arguments));
}

// A call that was cut off or garbled comes back with every later request, so it must not be refused.
Value read_past_arguments(const Value& given) {
  Value arguments = given;
  if (given.is_string()) {
    if (jinja::strip(given.as_string(), jinja::Side::left).empty()) return Value::dict({});
    try {
      arguments = jinja::read_json(given.as_string(), Origin::assistant, "arguments");
    } catch (const Error&) {
      return as_only_argument(given);
    }
  }
  if (arguments.is_none()) return Value::dict({});
  return arguments.is(Kind::dict) ? arguments : as_only_argument(given);
}

Value read_past_call(const Value& given, const std::string& place) {
  Dict call = expect(given, Kind::dict, place).as_dict();
  const Value custom = field(call, "custom");  // a call with free text
  Dict function =
      expect(custom.is_none() ? field(call, "function") : custom, Kind::dict, place + ".function").as_dict();
  expect(field(function, "name"), Kind::string, place + ".function.name");
  set_field(function, "arguments",
            custom.is_none() ? read_past_arguments(field(function, "arguments"))
                             : as_only_argument(field(function, "input")));
  set_field(call, "type", Value::string("function"));
  set_field(call, "function", Value::dict(std::move(function)));
  return Value::dict(std::move(call));
}

// LangChain sends each call twice, also as a part of the content.
void read_past_calls(Turn& turn, Items in_parts, const std::string& place) {
  const Value given = field(turn.fields(), "tool_calls");
  Items calls = given.is_none() ? Items() : expect(given, Kind::list, place + ".tool_calls").as_items();
  if (const Value function = field(turn.fields(), "function_call"); calls.empty() && function.is_true()) {
    Dict call;  // OpenAI's older shape
    set_field(call, "function", function);
    calls.push_back(Value::dict(std::move(call)));
  }
  if (calls.empty()) calls = std::move(in_parts);
  turn.erase("function_call");
  // Many templates take the key itself to mean that there is a call.
  if (calls.empty()) return turn.erase("tool_calls");
  if (turn.role() != "assistant") reject("{} has tool calls, which need the role 'assistant'", place);
  for (size_t i = 0; i < calls.size(); ++i)
    calls[i] = read_past_call(calls[i], fmt::format("{}.tool_calls[{}]", place, i));
  turn.set("tool_calls", Value::list(std::move(calls)));
}

// From the first of these fields that has any, or else from the content's parts.
void read_past_reasoning(Turn& turn, const Text& in_parts, const std::string& place) {
  std::optional<Text> reasoning;
  for (const char* name : {"reasoning_content", "thinking", "reasoning"}) {
    const Value given = field(turn.fields(), name);
    if (!given.is_none() && (!reasoning || reasoning->size() == 0))
      reasoning = expect(given, Kind::string, place + '.' + name).as_text();
  }
  if (in_parts.size() > 0 && (!reasoning || reasoning->size() == 0)) reasoning = in_parts;
  if (!reasoning) return;
  turn.set("reasoning_content", Value::string(""));
  turn.add_reasoning(*reasoning);
}

// Claude Code's billing header is not meant for the model. It changes with each request, at the very start of the
// prompt, so the prefix cache holds only without it.
Text without_billing_header(Text system) {
  const std::string_view line = system.view().substr(0, system.view().find('\n'));
  if (!line.starts_with("x-anthropic-billing-header:")) return system;
  if (line.ends_with(';'))
    return system.substr(std::min(system.view().find_first_not_of('\n', line.size()), system.size()));
  // A proxy has joined it to the instructions, so only the value that changes goes.
  constexpr std::string_view kKey = "cch=";
  const size_t key = line.find(kKey);
  if (key == std::string_view::npos) return system;
  Text text = system.substr(0, key + kKey.size());
  text.append("00000");
  text.append(system, std::min(line.find_first_of("; ", key), line.size()));
  return text;
}

// Templates have no place for `is_error`, so the text has to say it.
Content as_error(Content result) {
  if (result.text.view().starts_with("Error")) return result;
  Text text(result.text.size() > 0 ? "Error: " : "Error");
  text.append(result.text);
  return {std::move(text)};
}

// The results that a user's message holds become turns of their own, before it.
void add_turns(const Value& given, const TemplateTraits& traits, const std::string& place, std::vector<Turn>& turns) {
  expect(given, Kind::dict, place);
  const std::string_view role =
      checked_role(expect(field(given.as_dict(), "role"), Kind::string, place + ".role").as_string());
  const Value message = role == "assistant" ? with_origin(given, Origin::assistant) : given;
  Dict fields;
  for (const auto& [key, value] : message.as_dict()) {
    if (!value.is_none()) fields.set(key, value);
  }
  // OpenAI's and Ollama's, beside the content
  if (field(fields, "audio").is_true())
    fail(ErrorKind::unsupported, "'{}.audio' {}", place, fmt::format(kMediaComplaint, "audio"));
  if (field(fields, "images").is_true())
    fail(ErrorKind::unsupported, "'{}.images' is not text (images): make each a part of the content", place);
  if (role != "assistant" && role != "tool" && !message.as_dict().find(Value::string("content")))
    reject("{} has no content", place);
  Value said = field(fields, "content");
  if (role == "assistant" && !said.is_true()) said = field(fields, "refusal");
  Content content = said.is_none() ? Content() : read_content(said, role, traits, place + ".content");
  if (role == "tool" && field(fields, "is_error").is_true()) content = as_error(std::move(content));
  for (const Value& result : content.results) add_turns(result, traits, place, turns);
  if (!content.results.empty() && content.text.size() == 0) return;

  Turn turn(std::move(fields));
  turn.set_role(role);
  turn.set("content",
           Value(role == "system" ? without_billing_header(std::move(content.text)) : std::move(content.text)));
  if (!content.structure.is_none()) turn.set_structured_content(content.structure);
  read_past_reasoning(turn, content.reasoning, place);
  read_past_calls(turn, std::move(content.calls), place);
  turns.push_back(std::move(turn));
}

// None if absent or empty.
Value read_optional(std::string_view json, Kind kind, std::string_view name) {
  const Value value = json.empty() ? Value::none() : jinja::read_json(json, Origin::request, name);
  return value.is_none() || !expect(value, kind, name).is_true() ? Value::none() : value;
}

std::vector<Turn> read_turns(const Chat& chat, const TemplateTraits& traits) {
  const Value messages = read_optional(chat.messages_json, Kind::list, "messages");
  if (messages.is_none()) reject("the conversation has no messages");
  std::vector<Turn> turns;
  size_t index = 0;
  for (const Value& message : messages.as_items())
    add_turns(message, traits, fmt::format("messages[{}]", index++), turns);
  return turns;
}

// An empty last message of the assistant's is the placeholder that some apps keep for the reply, and goes.
bool settle_last_turn(std::vector<Turn>& turns, const Chat& chat) {
  const bool is_assistants = turns.back().role() == "assistant";
  if (chat.continue_final_message == true && !is_assistants) reject("only an assistant's message can be continued");
  if (!is_assistants || !chat.continue_final_message.value_or(chat.add_generation_prompt)) return false;
  if (turns.size() > 1 && turns.back().is_empty()) {
    turns.pop_back();
    return false;
  }
  const bool is_bound = forces_call(chat.tool_choice) || chat.output.kind != OutputFormat::Kind::text;
  return chat.continue_final_message.value_or(!turns.back().has_calls() && !is_bound);
}

Dict read_variables(const Chat& chat, bool opens_reply, const TemplateTraits& traits) {
  Dict variables;
  set_field(variables, "tools", read_optional(chat.tools_json, Kind::list, "tools"));
  const Value documents = read_optional(chat.documents_json, Kind::list, "documents");
  if (!documents.is_none() && !traits.reads_documents)
    fail(ErrorKind::unsupported, "the model's chat template does not read 'documents': put them in a message");
  set_field(variables, "documents", documents);
  set_field(variables, "add_generation_prompt", Value::boolean(opens_reply));
  const Value more = read_optional(chat.template_kwargs_json, Kind::dict, "chat_template_kwargs");
  if (more.is_none()) return variables;
  for (const auto& [name, value] : more.as_dict()) {
    if (variables.find(name) || name.as_string() == "messages")
      reject("chat_template_kwargs cannot set '{}'", name.as_string());
    variables.set(name, value);
  }
  return variables;
}

}  // namespace

Conversation read_conversation(const Chat& chat, const TemplateTraits& traits) {
  const jinja::Sandbox sandbox(jinja::kMaxSteps);  // bounds the work on keys that were chosen to collide
  Conversation conversation{.turns = in_order(read_turns(chat, traits)), .now = chat.now};
  const bool continues = conversation.continues_last_turn = settle_last_turn(conversation.turns, chat);
  const bool wants_reply = chat.add_generation_prompt || chat.continue_final_message == true;
  conversation.variables = read_variables(chat, wants_reply && !continues, traits);
  complete_tool_definitions(conversation);
  return conversation;
}

}  // namespace hunch::text
