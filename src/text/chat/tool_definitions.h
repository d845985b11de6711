#pragma once

#include "text/chat/conversation.h"

namespace hunch::text {

inline constexpr size_t kMaxTools = 4096;

// Checks the conversation's tools, and gives each the description and parameters that templates count on.
void complete_tool_definitions(Conversation& conversation);

}  // namespace hunch::text
