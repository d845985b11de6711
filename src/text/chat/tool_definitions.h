#pragma once

#include <vector>

#include "text/chat/conversation.h"
#include "text/chat/tool.h"

namespace hunch::text {

inline constexpr size_t kMaxTools = 4096;

// Checks the conversation's tools, and gives each the description and parameters that templates count on. A schema is
// only read, never refused. `sorts_keys` applies to the schemas in the result.
std::vector<Tool> read_tools(Conversation& conversation, bool sorts_keys);

}  // namespace hunch::text
