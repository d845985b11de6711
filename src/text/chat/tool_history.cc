#include "text/chat/tool_history.h"

#include <algorithm>
#include <map>

#include "base/hash.h"
#include "text/chat/fields.h"

namespace hunch::text {
namespace {

using jinja::Dict;
using jinja::Items;
using jinja::Text;
using jinja::Value;
using Turns = std::vector<Turn>;

constexpr std::string_view kBeforeTools = "You can call these tools:\n";
constexpr std::string_view kAfterTools =
    "\nTo call a tool, write its name and arguments in exactly this form, once for each call:\n"
    "<tool_call>\n{\"name\": \"tool_name\", \"arguments\": {\"argument_name\": \"value\"}}\n</tool_call>\n"
    "Then stop. The result will come in a <tool_response>. If you need no tool, answer in plain text.";
// As in the model's card.
constexpr std::string_view kPhiInstruction = "You are a helpful assistant with some tools.";
constexpr size_t kShortIdLength = 9;

Items calls_of(const Turn& turn) {
  const Value calls = field(turn.fields(), "tool_calls");
  return calls.is_none() ? Items() : calls.as_items();
}

void append_apart(Text& text, std::string_view separator, const Text& more) {
  if (text.size() > 0 && more.size() > 0) text.append(separator);
  text.append(more);
}

Turn plain_turn(std::string_view role, Text content) {
  Dict fields;
  set_field(fields, "role", Value::string(role));
  set_field(fields, "content", Value(std::move(content)));
  return Turn(std::move(fields));
}

// Takes the tools from the template, and returns them with the turn that is to describe them, or null.
Turn* take_tools(Conversation& conversation, Items& functions) {
  const Value tools = field(conversation.variables, "tools");
  if (tools.is_none()) return nullptr;
  set_field(conversation.variables, "tools", Value::none());
  for (const Value& tool : tools.as_items()) functions.push_back(field(tool.as_dict(), "function"));
  Turns& turns = conversation.turns;
  if (turns[0].role() != "system" && turns[0].role() != "developer")
    turns.insert(turns.begin(), plain_turn("system", {}));
  return turns.data();
}

void describe_tools(Conversation& conversation) {
  Items functions;
  Turn* system = take_tools(conversation, functions);
  if (!system) return;
  Text text = system->content();
  append_apart(text, "\n\n", Text(kBeforeTools));
  for (const Value& function : functions) {
    text.append(to_json(function));
    text.append("\n");
  }
  text.append(kAfterTools);
  system->set("content", Value(std::move(text)));
}

// Phi-4-mini's template reads them, as JSON text, from a member of the system message.
void give_tools_to_system_message(Conversation& conversation) {
  Items functions;
  Turn* system = take_tools(conversation, functions);
  if (!system) return;
  system->set_role("system");
  if (system->content().size() == 0) system->set("content", Value::string(kPhiInstruction));
  system->set("tools", Value(to_json(Value::list(std::move(functions)))));
}

void write_calls_as_content(Turn& turn, const CallSpelling& spelling) {
  const Items calls = calls_of(turn);
  if (calls.empty()) return;
  Text written;
  for (const Value& call : calls) {
    const Value function = field(call.as_dict(), "function");
    written.append(written.size() == 0 ? spelling.before : spelling.between);
    written.append("{\"name\": ");
    written.append(to_json(field(function.as_dict(), "name")));
    written.append(", \"arguments\": ");
    written.append(to_json(field(function.as_dict(), "arguments")));
    written.append("}");
  }
  written.append(spelling.after);
  Text text = turn.content();
  append_apart(text, "\n", written);
  turn.set("content", Value(std::move(text)));
  turn.erase("tool_calls");
}

// Results become one user turn, with the user's next message, because many templates want the roles to alternate.
Turns as_plain_turns(Turns turns) {
  Turns plain;
  Text results;
  for (Turn& turn : turns) {
    if (turn.role() == "tool") {
      append_apart(results, "\n", Text("<tool_response>\n"));
      results.append(turn.content());
      results.append("\n</tool_response>");
      continue;
    }
    if (results.size() > 0) {
      const bool joins = turn.role() == "user";
      if (joins) append_apart(results, "\n\n", turn.content());
      plain.push_back(plain_turn("user", std::exchange(results, {})));
      if (joins) continue;
    }
    plain.push_back(std::move(turn));
  }
  if (results.size() > 0) plain.push_back(plain_turn("user", std::move(results)));
  return plain;
}

std::string id_in(const Dict& object, std::string_view name) {
  const Value id = field(object, name);
  return std::string(id.is_string() ? id.as_string() : "");
}

// Gives each call a turn of its own, followed by its result.
Turns with_one_call_a_turn(const Turns& turns) {
  Turns single;
  for (size_t i = 0; i < turns.size();) {
    const Turn& turn = turns[i++];
    const Items calls = calls_of(turn);
    if (calls.size() < 2) {
      single.push_back(turn);
      continue;
    }
    std::multimap<std::string, const Turn*> results;
    for (; i < turns.size() && turns[i].role() == "tool"; ++i)
      results.emplace(id_in(turns[i].fields(), "tool_call_id"), &turns[i]);
    for (const Value& call : calls) {
      single.push_back(&call == calls.data() ? turn : plain_turn("assistant", {}));
      single.back().set("tool_calls", Value::list({call}));
      const std::string id = id_in(call.as_dict(), "id");
      if (const auto result = results.lower_bound(id); result != results.end() && result->first == id)
        single.push_back(*results.extract(result).mapped());
    }
    for (const auto& unmatched : results) single.push_back(*unmatched.second);
  }
  return single;
}

// gpt-oss's template writes either one as the reasoning before a call, and refuses to have both.
void join_content_to_reasoning(Turn& turn) {
  const Value reasoning = field(turn.fields(), "thinking");
  if (reasoning.is_none() || field(turn.fields(), "tool_calls").is_none()) return;
  Text text = reasoning.as_text();
  append_apart(text, "\n\n", turn.content());
  turn.set("thinking", Value(std::move(text)));
  turn.set("content", Value::string(""));
}

// The same id always gives the same one, so that a growing history keeps its prefix.
Value short_id(const std::string& id) {
  constexpr std::string_view kSymbols = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
  if (id.size() == kShortIdLength && id.find_first_not_of(kSymbols) == id.npos) return Value::string(id);
  uint64_t bits = 0;
  for (const char byte : id) bits = mix_bits(bits + static_cast<unsigned char>(byte) + 1);
  std::string result;
  for (; result.size() < kShortIdLength; bits /= kSymbols.size()) result += kSymbols[bits % kSymbols.size()];
  return Value::string(result);
}

void shorten_ids(Turn& turn) {
  if (turn.role() == "tool") turn.set("tool_call_id", short_id(id_in(turn.fields(), "tool_call_id")));
  Items calls = calls_of(turn);
  for (Value& call : calls) {
    Dict fields = call.as_dict();
    set_field(fields, "id", short_id(id_in(fields, "id")));
    call = Value::dict(std::move(fields));
  }
  if (!calls.empty()) turn.set("tool_calls", Value::list(std::move(calls)));
}

// SmolLM3's template shows no tools if the system message has this switch.
bool overrides_system(const Turn& first) {
  return first.role() == "system" && first.content().view().find("/system_override") != std::string_view::npos;
}

}  // namespace

void fit_tool_history(Conversation& conversation, const ToolFormat& format) {
  for (Turn& turn : conversation.turns) {
    if (!format.past_calls.before.empty()) write_calls_as_content(turn, format.past_calls);
    if (format.has_short_ids) shorten_ids(turn);
  }
  if (&format == &kGenericFormat) conversation.turns = as_plain_turns(std::move(conversation.turns));
  if (&format == &kGenericFormat || (&format == &kSmolLm3Format && overrides_system(conversation.turns[0])))
    describe_tools(conversation);
  if (&format == &kPhiFormat) give_tools_to_system_message(conversation);
  if (format.has_one_call_a_turn) conversation.turns = with_one_call_a_turn(conversation.turns);
  if (&format == &kHarmonyFormat) std::ranges::for_each(conversation.turns, join_content_to_reasoning);
}

}  // namespace hunch::text
