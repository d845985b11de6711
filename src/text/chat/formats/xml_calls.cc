// Qwen's calls with XML parameters, each tag and value on a line of its own:
// <tool_call> <function=tide_times> <parameter=port> Brest </parameter> </function> </tool_call>

#include <fmt/core.h>

#include "text/chat/formats/parameter_rules.h"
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

std::string body_rule(const Tool& tool, CallRules& rules) {
  // Several of the templates print a value as Python does.
  const BareValueSyntax values = {
      "\n", "\n", "\n" + std::string(kParameterEnd), {.allows_python = true}, [&] { return free_value_rule(rules); }};
  const auto declared = [&](const Parameter& parameter) {
    return fmt::format(R"({} {} "\n")", gbnf_literal(fmt::format("{}{}>", kParameterTag, parameter.name)),
                       bare_value_rule(tool, parameter, values, rules));
  };
  const auto any = [&] { return fmt::format(R"("<parameter=" [^<>\n]+ ">" {} "\n")", free_value_rule(rules)); };
  return parameters_rule(tool, {.name_ends = kLabelEnds, .declared = declared, .any = any}, rules);
}

std::string xml_rule(const Tool& tool, CallRules& rules) {
  return fmt::format(R"("<tool_call>\n"{} {} {} "</function>\n</tool_call>")", rules.is_in_free_text() ? "?" : "",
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
                                   .names_parameters = true,
                                   .read_call = read_xml_call,
                                   .call_rule = xml_rule,
                                   .list_rule = {.between = R"("\n"{0,2})"}};

}  // namespace hunch::text
