#pragma once

#include "text/chat/conversation.h"
#include "text/chat/tool_format.h"

namespace hunch::text {

// Rewrites the tools, past calls and their results into what this format's templates can render.
void fit_tool_history(Conversation& conversation, const ToolFormat& format);

}  // namespace hunch::text
