#include "text/chat/tool_format.h"

#include <algorithm>
#include <array>

namespace hunch::text {
namespace {

// What the source of a format's templates has, and what it lacks.
struct FormatSigns {
  const ToolFormat* format;
  std::array<std::string_view, 3> present;
  std::array<std::string_view, 3> absent;
};

// The first that fits wins.
constexpr FormatSigns kFormatSigns[] = {
    {&kHarmonyFormat, {"<|channel|>", "<|message|>"}},
    {&kMuseFormat, {"<atem:function_calls>", "<|eom|>"}},
    {&kGemmaFormat, {"<|tool_call>"}},
    {&kQwenXmlFormat, {"<tool_call>", "<function=", "<parameter="}},
    {&kMistralIdFormat, {"[TOOL_CALLS]", "tool_calls", "[CALL_ID]"}},
    {&kMistralFormat, {"[TOOL_CALLS]", "tool_calls", "[ARGS]"}},
    {&kMistralListFormat, {"[TOOL_CALLS]", "tool_calls"}},
    {&kPhiFormat, {"<|tool|>", "<|/tool|>"}, {"tool_calls"}},
    {&kSmolLm3Format, {"xml_tools", "<tool_call>"}, {"tool_calls"}},
    {&kDeepSeekV41Format, {"｜DSML｜ calls>"}},
    {&kDeepSeekV32Format, {"｜DSML｜", "function_calls"}},
    {&kDeepSeekV4Format, {"｜DSML｜"}},
    {&kDeepSeekV3Format, {"<｜tool▁calls▁begin｜>", "```json"}},
    {&kDeepSeekV31Format, {"<｜tool▁calls▁begin｜>"}},
    {&kFirstKimiFormat, {"<|tool_call_argument_begin|>", "':' + loop.index0"}},
    {&kKimiFormat, {"<|tool_call_argument_begin|>"}},
    {&kGlmFormat, {"<tool_call>", "<arg_key>", "<arg_value>"}, {"<tool_sep>"}},
    {&kNemotronFormat, {"<TOOLCALL>"}},
    {&kLfm2Format, {"<|im_start|>", "List of tools: "}},
    {&kFirstGraniteFormat, {"<|start_of_role|>", "<|tool_call|>", "assistant_tool_call"}},
    {&kGraniteFormat, {"<|start_of_role|>", "<|tool_call|>"}},
    // Hunyuan, MiroThinker and Functionary share markers with these two, around a syntax of their own.
    {&kQwenJsonFormat, {"tool_calls", "<tool_call>"}, {"<arg_key>", "<use_mcp_tool>", "<function="}},
    {&kLlamaFormat,
     {"tool_calls", "<|start_header_id|>", "\"parameters\""},
     {"<arg_key>", "<use_mcp_tool>", "<function="}},
    {&kGenericFormat}};

}  // namespace

const ToolFormat& find_tool_format(std::string_view template_source) {
  const auto has = [&](std::string_view text) { return template_source.find(text) != std::string_view::npos; };
  const auto lacks = [&](std::string_view text) { return text.empty() || !has(text); };
  const auto fits = [&](const FormatSigns& signs) {
    return std::ranges::all_of(signs.present, has) && std::ranges::all_of(signs.absent, lacks);
  };
  return *std::ranges::find_if(kFormatSigns, fits)->format;
}

std::vector<const ToolFormat*> all_tool_formats() {
  std::vector<const ToolFormat*> formats(std::size(kFormatSigns));
  std::ranges::transform(kFormatSigns, formats.begin(), &FormatSigns::format);
  return formats;
}

}  // namespace hunch::text
