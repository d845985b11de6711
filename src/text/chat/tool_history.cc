#include "text/chat/tool_history.h"

#include <algorithm>
#include <map>

#include "base/hash.h"
#include "text/chat/fields.h"
#include "text/jinja/json_reader.h"

namespace hunch::text {
namespace {

using jinja::Dict;
using jinja::Items;
using jinja::Text;
using jinja::Value;
using Turns = std::vector<Turn>;

constexpr std::string_view kBeforeTools = "You can call these tools:\n";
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

void describe_tools(Conversation& conversation, std::string_view how_to_call) {
  Items functions;
  Turn* system = take_tools(conversation, functions);
  if (!system) return;
  Text text = system->content();
  append_apart(text, "\n\n", Text(kBeforeTools));
  for (const Value& function : functions) {
    text.append(to_json(function));
    text.append("\n");
  }
  text.append("\n");
  text.append(how_to_call);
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

Text spell_calls(const Items& calls, const PastCalls& spelling) {
  Text written;
  for (const Value& call : calls) {
    const Value function = field(call.as_dict(), "function");
    written.append(written.size() == 0 ? spelling.row.before : spelling.row.between);
    spelling.write(field(function.as_dict(), "name"), field(function.as_dict(), "arguments"), written);
  }
  written.append(spelling.row.after);
  return written;
}

void write_calls_as_content(Turn& turn, const PastCalls& spelling) {
  if (!turn.has_calls()) return;
  Text text = turn.content();
  append_apart(text, spelling.gap, spell_calls(calls_of(turn), spelling));
  turn.set("content", Value(std::move(text)));
  turn.erase("tool_calls");
}

template <class Edit>
void edit_calls(Turn& turn, const Edit& edit) {
  Items calls = calls_of(turn);
  for (Value& call : calls) {
    Dict fields = call.as_dict();
    edit(fields);
    call = Value::dict(std::move(fields));
  }
  if (!calls.empty()) turn.set("tool_calls", Value::list(std::move(calls)));
}

void write_arguments_as_text(Dict& call) {
  Dict function = field(call, "function").as_dict();
  set_field(function, "arguments", Value(to_json(field(function, "arguments"))));
  set_field(call, "function", Value::dict(std::move(function)));
}

// Whether the template writes two rounds of calls, and the text beside them, as `spelling` does. Several of DeepSeek's
// write only the first round properly, or only calls without text.
bool writes_calls(const jinja::Template& parsed, const Dict& variables, const PastCalls& spelling, bool as_text) {
  const auto calls = [](std::string_view names, std::string_view arguments) {
    std::string json;
    for (const char name : names) {
      json += fmt::format(R"({0}{{"id": "{1}", "type": "function", "function": {{"name": "{1}", "arguments": {2}}}}})",
                          json.empty() ? '[' : ',', name, arguments);
    }
    return json + ']';
  };
  constexpr std::string_view kRounds[] = {"fg", "h"}, kObject = R"({"k": 7})", kText = R"("{\"k\": 7}")";
  std::string messages = R"([{"role": "user", "content": "a"})";
  for (const std::string_view names : kRounds) {
    messages += fmt::format(R"(, {{"role": "assistant", "content": "SAID{}", "tool_calls": {}}})", names,
                            calls(names, as_text ? kText : kObject));
    for (const char name : names)
      messages += fmt::format(R"(, {{"role": "tool", "tool_call_id": "{}", "content": "b"}})", name);
  }
  const std::string text = trial_render(parsed, variables, messages + ']').value_or("");
  return std::ranges::all_of(kRounds, [&](std::string_view names) {
    const Value given = jinja::read_json(calls(names, kObject), jinja::Origin::trusted, "a trial");
    return text.find(spell_calls(given.as_items(), spelling).view()) != text.npos &&
           text.find(fmt::format("SAID{}", names)) != text.npos;
  });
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
  edit_calls(turn, [](Dict& call) { set_field(call, "id", short_id(id_in(call, "id"))); });
}

// Kimi reads the tool's name from the id, and copies the shape of the ids that it has seen.
void number_ids(Turns& turns, CallIds counting) {
  int count = 0;
  std::map<std::string, Value> ids;  // of the latest calls, by those that they came with
  for (Turn& turn : turns) {
    if (turn.has_calls()) ids.clear();
    if (counting == CallIds::numbered_in_turn) count = 0;
    edit_calls(turn, [&](Dict& call) {
      Text id("functions.");
      id.append(field(field(call, "function").as_dict(), "name").as_text());
      id.append(fmt::format(":{}", count++));
      Value& numbered = ids[id_in(call, "id")];
      numbered = Value(std::move(id));
      set_field(call, "id", numbered);
    });
    const auto found = ids.find(id_in(turn.fields(), "tool_call_id"));
    if (turn.role() == "tool" && found != ids.end()) turn.set("tool_call_id", found->second);
  }
}

// Muse's template drops the text of a message that has calls. Its model says that in a message of its own.
Turns with_text_before_calls(Turns turns) {
  Turns parted;
  for (Turn& turn : turns) {
    const Value calls = field(turn.fields(), "tool_calls");
    const bool has_both = !calls.is_none() && turn.content().size() > 0;
    parted.push_back(std::move(turn));
    if (!has_both) continue;
    parted.back().erase("tool_calls");
    parted.back().set("end_turn", Value::boolean(false));
    parted.push_back(plain_turn("assistant", {}));
    parted.back().set("tool_calls", calls);
  }
  return parted;
}

// SmolLM3's template shows no tools if the system message has this switch.
bool overrides_system(const Turn& first) {
  return first.role() == "system" && first.content().view().find("/system_override") != std::string_view::npos;
}

}  // namespace

bool needs_tools_described(const ToolFormat& format, std::string_view source) {
  return &format == &kGenericFormat || (!format.how_to_call.empty() && source.find("tools") == source.npos);
}

ToolHistory::ToolHistory(const ToolFormat& format, std::string_view source, const jinja::Template& parsed,
                         const Dict& variables)
    : format_(&format), describes_tools_(needs_tools_described(format, source)) {
  if (!format.past_calls.write) return;
  const auto writes = [&](bool as_text) {
    return &format != &kGenericFormat && writes_calls(parsed, variables, format.past_calls, as_text);
  };
  if (!writes(false)) shape_ = writes(true) ? CallShape::with_arguments_as_text : CallShape::in_content;
}

void ToolHistory::fit(Conversation& conversation) const {
  const ToolFormat& format = *format_;
  Turns& turns = conversation.turns;
  for (Turn& turn : turns) {
    if (shape_ == CallShape::in_content) write_calls_as_content(turn, format.past_calls);
    if (shape_ == CallShape::with_arguments_as_text) edit_calls(turn, write_arguments_as_text);
    if (format.ids == CallIds::nine_symbols) shorten_ids(turn);
    if (!format.result_role.empty() && turn.role() == "tool") turn.set_role(format.result_role);
  }
  if (format.ids == CallIds::numbered || format.ids == CallIds::numbered_in_turn) number_ids(turns, format.ids);
  if (&format == &kGenericFormat) turns = as_plain_turns(std::move(turns));
  if (describes_tools_ || (&format == &kSmolLm3Format && overrides_system(turns[0])))
    describe_tools(conversation, format.how_to_call);
  if (&format == &kPhiFormat) give_tools_to_system_message(conversation);
  if (format.has_one_call_a_turn) turns = with_one_call_a_turn(turns);
  if (&format == &kHarmonyFormat) std::ranges::for_each(turns, join_content_to_reasoning);
  if (&format == &kMuseFormat) turns = with_text_before_calls(std::move(turns));
}

}  // namespace hunch::text
