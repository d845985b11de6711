#include "text/chat/formats/parameter_rules.h"

#include <fmt/core.h>

#include "text/chat/scanner.h"

namespace hunch::text {
namespace {

using grammar::gbnf_literal;

std::string parameter_rule(const Tool& tool, const Parameter& parameter, const ParameterSyntax& syntax,
                           CallRules& rules) {
  const std::string& key = parameter.name;
  if (key.empty() || key.size() >= Scanner::kMaxWordBytes || key.find_first_of(syntax.name_ends) != key.npos)
    rules.refuse(tool, ErrorKind::invalid_argument, fmt::format("this model's calls cannot name '{}'", key));
  return syntax.declared(parameter);
}

std::string row_rule(const Tool& tool, const Parameters& parameters, const ParameterSyntax& syntax, CallRules& rules) {
  std::string row = R"("")";
  if (syntax.separator.empty()) {
    for (const Parameter& each : parameters)
      row += fmt::format(" ({}){}", parameter_rule(tool, each, syntax, rules), each.is_required ? "" : "?");
    return row;
  }
  // From back to front: `row` has the parameters from this one on, and `later` the same behind an earlier one.
  std::string later;
  for (auto each = parameters.rbegin(); each != parameters.rend(); ++each) {
    const std::string rule = rules.define(parameter_rule(tool, *each, syntax, rules));
    row = rules.define(each->is_required ? fmt::format("{} {}", rule, later)
                                         : fmt::format("{} {} | {}", rule, later, row));
    later = rules.define(fmt::format("({} {}){} {}", syntax.separator, rule, each->is_required ? "" : "?", later));
  }
  return row;
}

}  // namespace

std::string parameters_rule(const Tool& tool, const ParameterSyntax& syntax, CallRules& rules) {
  if (!rules.enforces_schema(tool)) {
    if (syntax.separator.empty()) return fmt::format("({})*", syntax.any());
    return fmt::format("({0} ({1} {0})*)?", syntax.any(), syntax.separator);
  }
  if (!tool.other_keyword.empty()) {
    rules.refuse(
        tool, ErrorKind::invalid_argument,
        fmt::format("parameters that are written one by one cannot follow the keyword '{}'", tool.other_keyword));
  }
  // Refuses a oneOf whose branches overlap.
  if (tool.alternatives.size() > 1) rules.arguments(tool);
  std::string rule;
  for (const Parameters& parameters : tool.alternatives)
    rule.append(rule.empty() ? "" : " | ").append(row_rule(tool, parameters, syntax, rules));
  return '(' + rule + ')';
}

std::string bare_value_rule(const Tool& tool, const Parameter& parameter, const BareValueSyntax& syntax,
                            CallRules& rules) {
  const auto as_json = [&](const std::string& value) {
    return fmt::format("{} {} {}", gbnf_literal(syntax.json_opening), value, gbnf_literal(syntax.closing));
  };
  const bool is_any = parameter.types == Parameter::kAny;
  if ((parameter.types & Parameter::kString) == 0 || (is_any && !parameter.is_plain))
    return as_json(rules.value(tool, parameter, syntax.json));
  // What stands before and after the text serves as its quotes.
  const grammar::JsonStyle raw = {.raw_quote = syntax.closing, .raw_opening = syntax.text_opening};
  std::string text = parameter.is_plain ? syntax.free_text() : rules.value(tool, parameter, raw, Parameter::kString);
  const uint8_t others = parameter.types & ~Parameter::kString;
  if (others == 0 || (parameter.is_plain && syntax.text_opening == syntax.json_opening)) return text;
  const std::string other = is_any                       ? rules.any_value(syntax.json)
                            : others == Parameter::kNull ? R"("null")"
                                                         : rules.value(tool, parameter, syntax.json, others);
  return fmt::format("({} | {})", text, as_json(other));
}

}  // namespace hunch::text
