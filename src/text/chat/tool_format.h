#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace hunch::text {

class CallReader;
class CallRules;
struct CallStart;
struct ReplyStream;
struct Tool;

// How hunch writes past calls into a message's text, for a template that leaves them out.
struct CallSpelling {
  std::string_view before;
  std::string_view between;
  std::string_view after;
};

// A family's way to write tool calls. Each is defined in formats/, beside its reader and its grammar.
struct ToolFormat {
  std::string_view name;
  std::string_view opener;
  std::string_view closer;
  std::string_view call_start;  // the opener and what follows it in a call, but not in a mention
  // Of a call without the opener, which must then name one of the tools.
  std::span<const std::string_view> bare_starts;
  // If not, a bare call must start its line, and one with prose on both sides is taken for an example.
  bool expects_bare_calls = false;
  std::string_view silent_marker;  // may come before a call, and is left out
  std::string_view result_opener;  // after a call, starts a result that the model has made up
  std::string_view inner_markers;  // the other markers of a call, in a row
  std::string_view debris;         // at a line's start outside a call, shows that a call's start was garbled
  // Of a format whose calls are JSON objects that name their tool.
  std::string_view arguments_key;
  bool has_one_call_a_turn = false;
  bool sorts_keys = false;
  bool has_short_ids = false;  // nine letters or digits
  CallSpelling past_calls;     // empty if the template writes them

  // The stream is past the opener, or at the bare start. Null for a format whose parser starts its own readers.
  std::unique_ptr<CallReader> (*read_call)(ReplyStream& stream, const CallStart& start) = nullptr;
  // A sequence in GBNF for one whole call.
  std::string (*call_rule)(const Tool& tool, CallRules& rules) = nullptr;
  // For a format with all calls in one list, what surrounds and parts them in GBNF.
  CallSpelling list_rule;
};

extern const ToolFormat kQwenJsonFormat;
extern const ToolFormat kQwenXmlFormat;
extern const ToolFormat kLlamaFormat;
extern const ToolFormat kGemmaFormat;
extern const ToolFormat kHarmonyFormat;
extern const ToolFormat kMistralFormat;
extern const ToolFormat kMistralIdFormat;
extern const ToolFormat kMistralListFormat;
extern const ToolFormat kSmolLm3Format;
extern const ToolFormat kPhiFormat;
// For templates with no tools, or with a syntax of their own. hunch itself describes the tools and writes past calls.
extern const ToolFormat kGenericFormat;

const ToolFormat& find_tool_format(std::string_view template_source);

}  // namespace hunch::text
