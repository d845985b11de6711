#pragma once

#include <string_view>
#include <vector>

#include "hunch/types.h"
#include "text/chat/reasoning.h"
#include "text/chat/tool.h"
#include "text/chat/tool_format.h"

namespace hunch::text {

// What one reply may hold. Its parser and its constraints follow the same plan.
struct ReplyPlan {
  const ToolFormat* format = &kGenericFormat;
  ReasoningMarkers reasoning = kThinkTags;
  ThoughtEnding thought_ending;
  bool template_reasons = false;  // if not, reasoning is still recognised, but no constraint makes room for it
  bool skips_reasoning = false;   // thinking is off, and the template has no variable for that
  ReplyStart start = ReplyStart::undecided;
  int line_ends_in_prompt = 0;  // at its end
  bool continues = false;       // from the middle of a message
  std::vector<Tool> tools;      // that may be called
  bool allows_parallel_calls = true;
  bool is_bound = false;            // by a grammar, to either calls or a formatted answer after the reasoning
  std::vector<Token> turn_openers;  // end the reply

  bool may_reason() const {
    return start == ReplyStart::reasoning || (start == ReplyStart::undecided && template_reasons);
  }

  bool has_strict_tool() const { return std::ranges::any_of(tools, &Tool::is_strict); }

  const Tool* find_tool(std::string_view name) const {
    const auto found = std::ranges::find(tools, name, &Tool::name);
    return found == tools.end() ? nullptr : &*found;
  }
};

}  // namespace hunch::text
