#include "text/chat/tool_format.h"

namespace hunch::text {

const ToolFormat& find_tool_format(std::string_view template_source) {
  const auto has = [&](std::string_view text) { return template_source.find(text) != std::string_view::npos; };
  if (has("<|channel|>") && has("<|message|>")) return kHarmonyFormat;
  if (has("<|tool_call>")) return kGemmaFormat;
  if (has("<tool_call>") && has("<function=") && has("<parameter=")) return kQwenXmlFormat;
  if (has("[TOOL_CALLS]") && has("tool_calls"))
    return has("[CALL_ID]") ? kMistralIdFormat : has("[ARGS]") ? kMistralFormat : kMistralListFormat;
  if (has("<|tool|>") && has("<|/tool|>") && !has("tool_calls")) return kPhiFormat;
  if (has("xml_tools") && has("<tool_call>") && !has("tool_calls")) return kSmolLm3Format;
  // GLM, MiroThinker and Functionary share markers with the two below, around a syntax of their own.
  if (!has("tool_calls") || has("<arg_key>") || has("<use_mcp_tool>") || has("<function=")) return kGenericFormat;
  if (has("<tool_call>")) return kQwenJsonFormat;
  if (has("<|start_header_id|>") && has("\"parameters\"")) return kLlamaFormat;
  return kGenericFormat;
}

}  // namespace hunch::text
