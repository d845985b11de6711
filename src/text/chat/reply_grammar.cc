#include "text/chat/reply_grammar.h"

#include <fmt/core.h>

#include "text/chat/call_rules.h"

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
  if (const MessageFormat* messages = plan.format->messages)
    return fmt::format("({} {} {} {})?", messages->reasoning_lead, open, rest,
                       gbnf_literal(MessageFormat::kNextMessage));
  // Bounded, or a model could stay in it.
  const std::string space = fmt::format(R"([ \n]{{0,{}}})", kMaxThoughtLineEnds);
  if (plan.start == ReplyStart::reasoning) return fmt::format("{} {}", rest, space);
  return fmt::format("({0} {1} {2} {0})?", space, open, rest);
}

// Defines the rule `calls`: as many as the format lets a model write in a row.
std::string calls_definition(const ReplyPlan& plan, CallRules& rules) {
  const ToolFormat& format = *plan.format;
  std::string call;
  for (const Tool& tool : plan.tools) add_choice(call, format.call_rule(tool, rules));
  const bool repeats = plan.allows_parallel_calls && !format.has_one_call_a_turn;
  const auto& [before, between, after] = format.list_rule;
  const std::string more = repeats ? fmt::format("({} call)*", between.empty() ? R"("\n"?)" : between) : "";
  std::string calls = fmt::format("{} call {} {}", before, more, after);
  if (format.has_sections) {
    calls = fmt::format(R"(("\n"{{0,2}} {} "\n"?){} {} "\n"? {})", gbnf_literal(format.opener),
                        rules.is_in_free_text() ? "?" : "", calls, gbnf_literal(format.closer));
  }
  return fmt::format("calls ::= {}\ncall ::= {}\n{}", calls, call, rules.definitions());
}

// A strict tool's calls that lack the format's opener bind from their name on. Returns their rule, or nothing.
std::string bind_bare_calls(const ReplyPlan& plan, CallRules& rules, std::vector<Grammar::Phrase>& starts) {
  const ToolFormat& format = *plan.format;
  if (format.arguments_key.empty()) {
    for (const std::string_view start : format.bare_starts) starts.push_back({{std::string(start)}});
    return "";
  }
  const std::vector<std::string> openings = {"{", "{ ", "{\n  ", "{\n    ", R"({"type": "function", )"};
  const std::vector<std::string> keys = {R"("name": )", R"("name":)"};
  std::vector<std::string> names;
  std::string calls;
  for (const Tool& tool : plan.tools) {
    if (!tool.is_strict) continue;
    names.push_back('"' + tool.name + '"');
    add_choice(calls, fmt::format("{} bare-key {}", gbnf_literal(names.back()), rules.arguments(tool)));
  }
  starts.push_back({openings, keys, names});
  const auto any_of = [](const std::vector<std::string>& texts) {
    std::string choices;
    for (const std::string& text : texts) add_choice(choices, gbnf_literal(text));
    return choices;
  };
  return fmt::format(R"(| ({}) ({}) ({}) bare-space "}}"
bare-key ::= "," bare-space ("\"arguments\":" | "\"parameters\":") " "?
bare-space ::= " "? | "\n" " "{{0,8}})",
                     any_of(openings), any_of(keys), calls);
}

// Free text, in which a call binds from its opening marker on. The reasoning may hold any drafts of calls, but then
// it has to close.
Grammar strict_reply_grammar(const ReplyPlan& plan) {
  const ToolFormat& format = *plan.format;
  CallRules rules(CallRules::Calls::in_free_text);
  std::vector<Grammar::Phrase> starts;
  const std::string_view opener = format.opener.empty() ? format.call_start : format.opener;
  if (!opener.empty()) starts.push_back({{std::string(opener)}});
  const std::string bare_calls = bind_bare_calls(plan, rules, starts);
  const std::string text = rules.add(Grammar::without(starts));
  const std::string reasoning = plan.may_reason() ? fmt::format("({})?", reasoning_rule(plan, rules)) : "";
  const std::string calls = calls_definition(plan, rules);
  return Grammar::from_gbnf(fmt::format("root ::= {0} {1} (any-calls {1})*\nany-calls ::= calls {2}\n{3}", reasoning,
                                        text, bare_calls, calls),
                            rules.imports());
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
    case OutputFormat::Kind::regex:
      return Grammar::from_regex(output.source);
    case OutputFormat::Kind::text:
      break;
  }
  return std::nullopt;
}

Grammar reply_grammar(const ReplyPlan& plan, bool forces_call, const OutputFormat& output) {
  if (!plan.is_bound) return strict_reply_grammar(plan);
  const MessageFormat* messages = plan.format->messages;
  CallRules rules(forces_call ? CallRules::Calls::forced : CallRules::Calls::or_formatted_answer);
  std::string endings;
  if (const std::optional<Grammar> answer = forces_call ? std::nullopt : output_grammar(output)) {
    if (plan.tools.empty() && !plan.may_reason() && !messages) return *answer;
    add_choice(endings, fmt::format("{} {}", messages ? messages->answer_rule : "", rules.add(*answer)));
  }
  const std::string calls = plan.tools.empty() ? "" : calls_definition(plan, rules);
  if (!calls.empty()) add_choice(endings, R"(calls "\n"?)");
  const std::string reasoning = reasoning_rule(plan, rules);
  return Grammar::from_gbnf(fmt::format("root ::= {} ({})\n{}", reasoning, endings, calls), rules.imports());
}

}  // namespace hunch::text
