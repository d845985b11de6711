#pragma once

#include <vector>

#include "text/chat/conversation.h"
#include "text/chat/tool.h"

namespace hunch::text {

// The tools of a conversation whose definitions are complete. A schema is only read, never refused. `sorts_keys`
// applies to the schemas in the result.
std::vector<Tool> read_tools(const Conversation& conversation, bool sorts_keys);

}  // namespace hunch::text
