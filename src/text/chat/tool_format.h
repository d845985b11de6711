#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace hunch::text {

class CallReader;
class CallRules;
struct ReplyStream;
struct Tool;

// A family's way to write tool calls. Each is defined in formats/, beside its reader and its grammar.
struct ToolFormat {
  std::string_view name;
  std::string_view opener;
  std::string_view closer;
  std::string_view call_start;     // the opener and what follows it in a call, but not in a mention
  std::string_view bare_start;     // of a call without the opener, which must then name one of the tools
  std::string_view silent_marker;  // may come before a call, and is left out
  std::string_view result_opener;  // after a call, starts a result that the model has made up
  std::string_view raw_quote;      // see grammar::JsonStyle
  bool has_one_call_a_turn = false;
  bool sorts_keys = false;

  // The stream is past the opener, or at the bare start. Null for a format whose parser starts its own readers.
  std::unique_ptr<CallReader> (*read_call)(ReplyStream& stream, bool is_bare) = nullptr;
  // A sequence in GBNF for one whole call.
  std::string (*call_rule)(const Tool& tool, CallRules& rules) = nullptr;
};

extern const ToolFormat kQwenJsonFormat;
extern const ToolFormat kQwenXmlFormat;
extern const ToolFormat kLlamaFormat;
extern const ToolFormat kGemmaFormat;
extern const ToolFormat kHarmonyFormat;
// For templates with no tools, or with a syntax of their own. hunch itself describes the tools and writes past calls.
extern const ToolFormat kGenericFormat;

const ToolFormat& find_tool_format(std::string_view template_source);

}  // namespace hunch::text
