// GLM       <tool_call>tide_times<arg_key>port</arg_key><arg_value>Brest</arg_value></tool_call>
// DeepSeek  <｜DSML｜invoke name="tide_times"> <｜DSML｜parameter name="port" string="true">Brest</｜DSML｜parameter>
//           </｜DSML｜invoke>, in a section

#include <fmt/core.h>

#include "text/chat/formats/parameter_rules.h"
#include "text/chat/formats/tagged_reader.h"

namespace hunch::text {

// The templates differ in which tags they put on lines of their own.
std::string tagged_call_rule(const Tool& tool, const TagSyntax& syntax, CallRules& rules) {
  using grammar::gbnf_literal;
  const bool states_types = !syntax.before_text.empty(), has_value_tag = !syntax.value_open.empty();
  const std::string opening(has_value_tag ? syntax.value_open : syntax.key_close);
  BareValueSyntax values = {states_types ? std::string(syntax.before_text) : opening,
                            states_types ? std::string(syntax.before_json) : opening, std::string(syntax.value_close)};
  values.free_text = [&] {
    return fmt::format("{} {} {}", gbnf_literal(values.text_opening),
                       rules.without(syntax.value_close, syntax.key_open), gbnf_literal(values.closing));
  };
  const auto rule = [&](const std::string& key, const Parameter& parameter) {
    return fmt::format(R"({} {} {} {} "\n"?)", gbnf_literal(syntax.key_open), key,
                       has_value_tag ? gbnf_literal(syntax.key_close) + R"( "\n"?)" : "",
                       bare_value_rule(tool, parameter, values, rules));
  };
  const ParameterSyntax parameters = {
      .name_ends = kKeyEnds,
      .declared = [&](const Parameter& parameter) { return rule(gbnf_literal(parameter.name), parameter); },
      .any = [&] { return rule(R"([^"<>\n]+)", {}); }};
  return fmt::format(R"({} "\n"{{0,2}} {} {})",
                     gbnf_literal(fmt::format("{}{}{}", syntax.call_open, tool.name, syntax.name_close)),
                     parameters_rule(tool, parameters, rules), gbnf_literal(syntax.call_close));
}

namespace {

constexpr TagSyntax kGlmTags = {
    .key_open = "<arg_key>", .key_close = "</arg_key>", .value_open = "<arg_value>", .value_close = "</arg_value>"};

constexpr TagSyntax dsml_tags(std::string_view call_open, std::string_view call_close, std::string_view key_open,
                              std::string_view value_close) {
  return {.call_open = call_open,
          .name_close = "\">",
          .call_close = call_close,
          .key_open = key_open,
          .key_close = "\">",
          .value_close = value_close,
          .before_text = R"(" string="true">)",
          .before_json = R"(" string="false">)"};
}

constexpr TagSyntax kDsmlTags =
    dsml_tags("<｜DSML｜invoke name=\"", "</｜DSML｜invoke>", "<｜DSML｜parameter name=\"", "</｜DSML｜parameter>");
constexpr TagSyntax kSpacedDsmlTags =
    dsml_tags("<｜DSML｜ invoke name=\"", "</｜DSML｜ invoke>", "<｜DSML｜ parameter name=\"", "</｜DSML｜ parameter>");

template <const TagSyntax& kSyntax>
std::unique_ptr<CallReader> read_in_tags(ReplyStream& stream, const CallStart& start) {
  return read_tagged_call(stream, start, kSyntax);
}

std::string glm_rule(const Tool& tool, CallRules& rules) {
  return fmt::format(R"("<tool_call>" {} "</tool_call>")", tagged_call_rule(tool, kGlmTags, rules));
}

template <const TagSyntax& kSyntax>
constexpr ToolFormat dsml_format(std::string_view name, std::string_view opener, std::string_view closer,
                                 std::string_view result_opener) {
  return {.name = name,
          .opener = opener,
          .closer = closer,
          .call_start = opener,
          .bare_starts = {&kSyntax.call_open, 1},
          .expects_bare_calls = true,
          .result_opener = result_opener,
          .has_sections = true,
          .names_parameters = true,
          .read_call = read_in_tags<kSyntax>,
          .call_rule = [](const Tool& tool, CallRules& rules) { return tagged_call_rule(tool, kSyntax, rules); }};
}

}  // namespace

const ToolFormat kGlmFormat = {.name = "glm-4.5",
                               .opener = "<tool_call>",
                               .closer = "</tool_call>",
                               .call_start = "<tool_call>",
                               .result_opener = "<tool_response>",
                               .inner_markers = "<arg_key></arg_key><arg_value></arg_value>",
                               .names_parameters = true,
                               .read_call = read_in_tags<kGlmTags>,
                               .call_rule = glm_rule,
                               .list_rule = {.before = R"("\n"?)"}};
const ToolFormat kDeepSeekV32Format = dsml_format<kDsmlTags>("deepseek-v3.2", "<｜DSML｜function_calls>",
                                                             "</｜DSML｜function_calls>", "<function_results>");
const ToolFormat kDeepSeekV4Format =
    dsml_format<kDsmlTags>("deepseek-v4", "<｜DSML｜tool_calls>", "</｜DSML｜tool_calls>", "<tool_result>");
const ToolFormat kDeepSeekV41Format =
    dsml_format<kSpacedDsmlTags>("deepseek-v4.1", "<｜DSML｜ calls>", "</｜DSML｜ calls>", "<tool_result>");

}  // namespace hunch::text
