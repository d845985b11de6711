#pragma once

#include <vector>

#include "text/chat/conversation.h"
#include "text/chat/tool.h"
#include "text/chat/tool_format.h"

namespace hunch::text {

// The tools of a conversation whose definitions are complete. No keyword of a schema is refused.
std::vector<Tool> read_tools(const Conversation& conversation, const ToolFormat& format);

}  // namespace hunch::text
