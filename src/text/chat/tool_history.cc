#include "text/chat/tool_history.h"

#include <algorithm>
#include <map>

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

void describe_tools(Conversation& conversation) {
  const Value tools = field(conversation.variables, "tools");
  if (tools.is_none()) return;
  set_field(conversation.variables, "tools", Value::none());
  Turns& turns = conversation.turns;
  if (turns[0].role() != "system" && turns[0].role() != "developer")
    turns.insert(turns.begin(), plain_turn("system", {}));
  Text text = turns[0].content();
  append_apart(text, "\n\n", Text(kBeforeTools));
  for (const Value& tool : tools.as_items()) {
    text.append(to_json(field(tool.as_dict(), "function")));
    text.append("\n");
  }
  text.append(kAfterTools);
  turns[0].set("content", Value(std::move(text)));
}

void write_calls_as_content(Turn& turn) {
  Text text = turn.content();
  for (const Value& call : calls_of(turn)) {
    const Value function = field(call.as_dict(), "function");
    append_apart(text, "\n", Text("<tool_call>\n{\"name\": "));
    text.append(to_json(field(function.as_dict(), "name")));
    text.append(", \"arguments\": ");
    text.append(to_json(field(function.as_dict(), "arguments")));
    text.append("}\n</tool_call>");
  }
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
    write_calls_as_content(turn);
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

}  // namespace

void fit_tool_history(Conversation& conversation, const ToolFormat& format) {
  if (&format == &kGenericFormat) {
    conversation.turns = as_plain_turns(std::move(conversation.turns));
    describe_tools(conversation);
  }
  if (format.has_one_call_a_turn) conversation.turns = with_one_call_a_turn(conversation.turns);
  if (&format == &kHarmonyFormat) std::ranges::for_each(conversation.turns, join_content_to_reasoning);
}

}  // namespace hunch::text
