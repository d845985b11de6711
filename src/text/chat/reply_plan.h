#pragma once

#include <string_view>
#include <vector>

#include "text/chat/reasoning.h"
#include "text/chat/tool.h"
#include "text/chat/tool_format.h"

namespace hunch::text {

// What one reply may hold. Its parser and its constraints follow the same plan.
struct ReplyPlan {
  const ToolFormat* format = &kGenericFormat;
  ReasoningMarkers reasoning = kThinkTags;
  bool template_reasons = false;  // if not, reasoning is still recognised, but no constraint makes room for it
  ReplyStart start = ReplyStart::undecided;
  bool continues = false;   // from the middle of a message
  std::vector<Tool> tools;  // that may be called
  bool allows_parallel_calls = true;
  bool is_bound = false;  // by a grammar, to either calls or a formatted answer after the reasoning

  bool may_reason() const {
    return start == ReplyStart::reasoning || (start == ReplyStart::undecided && template_reasons);
  }

  const Tool* find_tool(std::string_view name) const {
    const auto found = std::ranges::find(tools, name, &Tool::name);
    return found == tools.end() ? nullptr : &*found;
  }
};

}  // namespace hunch::text
