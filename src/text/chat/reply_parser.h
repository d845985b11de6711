#pragma once

#include <memory>

#include "hunch/chat.h"
#include "text/chat/reply_plan.h"

namespace hunch::text {

std::unique_ptr<ReplyParser> make_reply_parser(ReplyPlan plan);

}  // namespace hunch::text
