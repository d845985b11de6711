#include "text/chat/reply_grammar.h"

#include <fmt/core.h>

#include "text/chat/call_rules.h"
#include "text/chat/formats/harmony.h"

namespace hunch::text {
namespace {

using grammar::gbnf_literal;
using grammar::Grammar;

void add_choice(std::string& choices, std::string_view choice) {
  choices.append(choices.empty() ? "" : " | ").append(choice);
}

std::string reasoning_rule(const ReplyPlan& plan, CallRules& rules) {
  if (!plan.may_reason()) return "";
  const std::string rest = rules.through(plan.reasoning.close);
  const std::string open = gbnf_literal(plan.reasoning.open);
  if (plan.format == &kHarmonyFormat) return fmt::format("({} {} {})?", open, rest, gbnf_literal(kHarmonyNextMessage));
  const std::string_view space = R"([ \n]{0,2})";  // bounded, or a model could stay in it
  if (plan.start == ReplyStart::reasoning) return fmt::format("{} {}", rest, space);
  return fmt::format("({0} {1} {2} {0})?", space, open, rest);
}

}  // namespace

std::optional<Grammar> output_grammar(const OutputFormat& output) {
  switch (output.kind) {
    case OutputFormat::Kind::json_object:
      return Grammar::from_json_schema(kAnyObjectSchema);
    case OutputFormat::Kind::json_schema:
      return Grammar::from_json_schema(output.source);
    case OutputFormat::Kind::gbnf:
      return Grammar::from_gbnf(output.source);
    case OutputFormat::Kind::text:
      break;
  }
  return std::nullopt;
}

Grammar reply_grammar(const ReplyPlan& plan, bool forces_call, const OutputFormat& output) {
  const bool is_harmony = plan.format == &kHarmonyFormat;
  CallRules rules(forces_call);
  std::string endings;
  if (const std::optional<Grammar> answer = forces_call ? std::nullopt : output_grammar(output)) {
    if (plan.tools.empty() && !plan.may_reason() && !is_harmony) return *answer;
    add_choice(endings, fmt::format("{} {}", is_harmony ? kHarmonyAnswerRule : "", rules.add(*answer)));
  }
  std::string calls;
  for (const Tool& tool : plan.tools) add_choice(calls, plan.format->call_rule(tool, rules));
  if (!calls.empty()) {
    // A model that was not trained to stop after its calls would repeat them, for want of anything else that it may
    // say.
    const bool repeats =
        plan.allows_parallel_calls && !plan.format->has_one_call_a_turn && plan.format != &kGenericFormat;
    add_choice(endings, repeats ? R"((call "\n"?)+)" : R"(call "\n"?)");
    calls = fmt::format("call ::= {}\n", calls);
  }
  const std::string reasoning = reasoning_rule(plan, rules);
  return Grammar::from_gbnf(fmt::format("root ::= {} ({})\n{}", reasoning, endings, calls), rules.imports());
}

}  // namespace hunch::text
