#include "text/chat/thinking_switch.h"

#include <algorithm>

#include "text/chat/fields.h"

namespace hunch::text {
namespace {

constexpr std::string_view kEfforts[] = {"minimal", "low", "medium", "high", "xhigh", "max"};

}  // namespace

ThinkingSwitch::ThinkingSwitch(std::string_view source, const jinja::Template& parsed, jinja::Dict variables) {
  using jinja::Value;
  const auto has = [&](std::string_view text) { return source.find(text) != source.npos; };
  set_field(variables, "add_generation_prompt", Value::boolean(true));
  const auto render = [&](std::string_view name, const Value& value) {
    jinja::Dict given = variables;
    set_field(given, name, value);
    return trial_render(parsed, given, R"([{"role": "user", "content": "a"}])");
  };
  for (const std::string_view name : {"enable_thinking", "thinking"}) {
    if (variable_.empty() && has(name) && render(name, Value::boolean(true)) != render(name, Value::boolean(false)))
      variable_ = name;
  }
  reads_no_think_ = variable_.empty() && has("replace('/no_think', '')");
  reads_strength_ = has("reasoning_strength");
  if (!has("reasoning_effort")) return;
  for (const std::string_view effort : kEfforts) {
    if (render("reasoning_effort", Value::string(effort))) efforts_.push_back(effort);
  }
}

// A level that the template refuses becomes the next higher one that it takes, or else its highest.
void ThinkingSwitch::fit_effort(jinja::Dict& variables) const {
  const jinja::Value effort = field(variables, "reasoning_effort");
  if (!effort.is_string()) return;
  if (reads_strength_ && field(variables, "reasoning_strength").is_none())
    set_field(variables, "reasoning_strength", effort);
  const auto* asked = std::ranges::find(kEfforts, effort.as_string());
  if (efforts_.empty() || asked == std::end(kEfforts)) return;
  const auto* taken = std::find_first_of(asked, std::end(kEfforts), efforts_.begin(), efforts_.end());
  set_field(variables, "reasoning_effort",
            jinja::Value::string(taken == std::end(kEfforts) ? efforts_.back() : *taken));
}

bool ThinkingSwitch::apply(Conversation& conversation) const {
  jinja::Dict& variables = conversation.variables;
  fit_effort(variables);
  const jinja::Value wanted = field(variables, "enable_thinking");
  const bool is_given = wanted.is(jinja::Value::Kind::boolean), is_off = is_given && !wanted.is_true();
  if (is_given && !variable_.empty() && field(variables, variable_).is_none()) set_field(variables, variable_, wanted);
  // Nemotron Nano 2 would put even the start of an answer inside a thought. Its template removes the word again.
  if (reads_no_think_ && (is_off || conversation.continues_last_turn)) {
    const auto is_users = [](const Turn& turn) { return turn.role() == "user"; };
    const auto last = std::find_if(conversation.turns.rbegin(), conversation.turns.rend(), is_users);
    if (last != conversation.turns.rend()) last->add_to_content(jinja::Text(" /no_think"));
  }
  return is_off && variable_.empty();
}

}  // namespace hunch::text
