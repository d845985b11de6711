#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/chat/reasoning.h"

namespace hunch {
class ReplyParser;
}

namespace hunch::text {

namespace jinja {
class Text;
class Value;
}  // namespace jinja

class CallReader;
class CallRules;
struct CallStart;
struct ReplyPlan;
struct ReplyStream;
struct Tool;

// What surrounds and parts a row of calls.
struct CallSpelling {
  std::string_view before;
  std::string_view between;
  std::string_view after;
};

// How hunch writes past calls into a message's text, for a template that leaves them out or writes them wrongly.
struct PastCalls {
  CallSpelling row;
  void (*write)(const jinja::Value& name, const jinja::Value& arguments, jinja::Text& text) = nullptr;
  std::string_view gap;  // after the message's own text
};

// What a template must get as the ids of past calls.
enum class CallIds {
  any,
  nine_symbols,      // letters or digits
  numbered,          // functions.NAME:N, counted through the conversation
  numbered_in_turn,  // the same, from 0 in each message
};

// Of a format whose reply is a row of messages, each with a header. The prompt holds the first kNextMessage.
struct MessageFormat {
  static constexpr std::string_view kNextMessage = "<|start|>assistant";

  ReasoningMarkers reasoning;
  std::string_view reasoning_lead;  // in GBNF, before its opening marker
  std::string_view markers;         // all of them, in a row
  std::string_view answer;          // the header of the answer
  std::string_view answer_rule;     // the same in GBNF, with what the model may add
  std::unique_ptr<ReplyParser> (*make_parser)(ReplyPlan plan) = nullptr;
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
  // Of a format whose calls may be JSON objects that name their tool.
  std::string_view arguments_key;
  bool has_sections = false;      // the opener and the closer stand around a row of calls, each with markers of its own
  bool names_parameters = false;  // one by one, so that it needs to find them in the schema
  bool has_one_call_a_turn = false;
  bool sorts_keys = false;
  CallIds ids = CallIds::any;
  std::string_view result_role;  // if its templates do not know "tool"
  PastCalls past_calls;          // empty if its templates all write them
  std::string_view how_to_call;  // follows the tools where hunch has to describe them
  const MessageFormat* messages = nullptr;

  // The stream is past the opener, or at the bare start. Null for a format whose parser starts its own readers.
  std::unique_ptr<CallReader> (*read_call)(ReplyStream& stream, const CallStart& start) = nullptr;
  // A sequence in GBNF for one whole call.
  std::string (*call_rule)(const Tool& tool, CallRules& rules) = nullptr;
  // What surrounds and parts a reply's calls, in GBNF.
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
extern const ToolFormat kDeepSeekV3Format;
extern const ToolFormat kDeepSeekV31Format;
extern const ToolFormat kDeepSeekV32Format;
extern const ToolFormat kDeepSeekV4Format;
extern const ToolFormat kDeepSeekV41Format;
extern const ToolFormat kKimiFormat;
extern const ToolFormat kFirstKimiFormat;
extern const ToolFormat kGlmFormat;
extern const ToolFormat kNemotronFormat;
extern const ToolFormat kLfm2Format;
extern const ToolFormat kGraniteFormat;
extern const ToolFormat kFirstGraniteFormat;
extern const ToolFormat kMuseFormat;
// For templates with no tools, or with a syntax of their own. hunch itself describes the tools and writes past calls.
extern const ToolFormat kGenericFormat;

const ToolFormat& find_tool_format(std::string_view template_source);
std::vector<const ToolFormat*> all_tool_formats();

}  // namespace hunch::text
