// Qwen's calls with XML parameters, each tag and value on a line of its own:
// <tool_call> <function=tide_times> <parameter=port> Brest </parameter> </function> </tool_call>

#include <fmt/core.h>

#include "text/chat/call_rules.h"
#include "text/chat/formats/xml_reader.h"

namespace hunch::text {
namespace {

using grammar::gbnf_literal;

constexpr std::string_view kXmlCallStarts[] = {kFunctionTag};

// Ends with the first closing tag that has another tag on the next line, unless the text has opened one of its own.
std::string free_value_rule(CallRules& rules) {
  return fmt::format(R"("\n" {0} ({1} {2} {0})* {3})", rules.without(std::string(kParameterEnd) + "\n<"),
                     gbnf_literal(kParameterTag), rules.through(kParameterEnd), gbnf_literal(kParameterEnd));
}

// From the end of a parameter's opening tag through its closing one.
std::string value_rule(const Tool& tool, const Parameter& parameter, CallRules& rules) {
  if (parameter.is_plain && (parameter.is_text() || parameter.types == Parameter::kAny)) return free_value_rule(rules);
  const std::string end = "\n" + std::string(kParameterEnd);
  if (!parameter.is_text()) return fmt::format(R"("\n" {} {})", rules.value(tool, parameter, {}), gbnf_literal(end));
  // The line end before the text and the tag after it serve as its quotes.
  const std::string null = (parameter.types & Parameter::kNull) != 0 ? " | " + gbnf_literal("\nnull" + end) : "";
  return fmt::format("({}{})", rules.value(tool, parameter, {.raw_quote = end, .raw_opening = "\n"}), null);
}

std::string parameters_rule(const Tool& tool, const Parameters& parameters, CallRules& rules) {
  std::string rule = R"("")";
  for (const Parameter& parameter : parameters) {
    const std::string& key = parameter.name;
    if (key.empty() || key.size() >= Scanner::kMaxWordBytes || key.find_first_of(kLabelEnds) != key.npos)
      rules.refuse(tool, ErrorKind::invalid_argument, fmt::format("no XML tag can name '{}'", key));
    rule += fmt::format(R"( ({} {} "\n"){})", gbnf_literal(fmt::format("{}{}>", kParameterTag, key)),
                        value_rule(tool, parameter, rules), parameter.is_required ? "" : "?");
  }
  return rule;
}

std::string body_rule(const Tool& tool, CallRules& rules) {
  if (!rules.enforces_schema(tool))
    return fmt::format(R"(("<parameter=" [^<>\n]+ ">" {} "\n")*)", free_value_rule(rules));
  if (!tool.other_keyword.empty()) {
    rules.refuse(tool, ErrorKind::invalid_argument,
                 fmt::format("XML parameters cannot follow the keyword '{}'", tool.other_keyword));
  }
  // Refuses a oneOf whose branches overlap.
  if (tool.alternatives.size() > 1) rules.arguments(tool);
  std::string rule;
  for (const Parameters& parameters : tool.alternatives)
    rule.append(rule.empty() ? "" : " | ").append(parameters_rule(tool, parameters, rules));
  return rule;
}

std::string xml_rule(const Tool& tool, CallRules& rules) {
  return fmt::format(R"("<tool_call>\n"{} {} ({}) "</function>\n</tool_call>")", rules.is_in_free_text() ? "?" : "",
                     gbnf_literal("<function=" + tool.name + ">\n"), body_rule(tool, rules));
}

}  // namespace

const ToolFormat kQwenXmlFormat = {.name = "qwen-xml",
                                   .opener = "<tool_call>",
                                   .closer = "</tool_call>",
                                   .call_start = "<tool_call>\n",
                                   .bare_starts = kXmlCallStarts,
                                   .expects_bare_calls = true,  // Qwen3-Coder often leaves out the opener
                                   .debris = kParameterTag,
                                   .read_call = read_xml_call,
                                   .call_rule = xml_rule};

}  // namespace hunch::text
