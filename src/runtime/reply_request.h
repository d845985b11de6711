#pragma once

#include <vector>

#include "hunch/chat.h"
#include "text/chat/reply_plan.h"

namespace hunch {

// The request for a planned reply, with its constraint, its reasoning budget and the markers to show, and its parser.
PreparedChat prepare_reply(const Model& model, const Chat& chat, std::vector<Token> prompt, text::ReplyPlan plan);

}  // namespace hunch
