#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "text/chat/call_reader.h"
#include "text/chat/call_rules.h"

// Calls that have each key and each value between tags, with no whitespace that is not a part of the value.
namespace hunch::text {

inline constexpr std::string_view kKeyEnds = "\"<>\n";

struct TagSyntax {
  // These three are empty where the format's opener and closer stand around a single call.
  std::string_view call_open;
  std::string_view name_close;
  std::string_view call_close;
  std::string_view key_open;
  std::string_view key_close;
  std::string_view value_open;  // empty if `key_close` does that
  std::string_view value_close;
  // In place of `key_close`, for a format that states whether a value is a string.
  std::string_view before_text;
  std::string_view before_json;
};

std::unique_ptr<CallReader> read_tagged_call(ReplyStream& stream, const CallStart& start, const TagSyntax& syntax);

// In GBNF, from `call_open` through `call_close`.
std::string tagged_call_rule(const Tool& tool, const TagSyntax& syntax, CallRules& rules);

}  // namespace hunch::text
