#pragma once

#include <optional>

#include "grammar/grammar.h"
#include "hunch/chat.h"
#include "text/chat/reply_plan.h"

namespace hunch::text {

// Nothing for free text.
std::optional<grammar::Grammar> output_grammar(const OutputFormat& output);

// For a bound reply: free reasoning where the plan allows it, and then calls of its tools. If no call is forced, the
// answer in `output`'s format may stand in their place, and only strict tools' arguments are checked.
// For any other reply, which must have a strict tool: free text, with such calls in it.
grammar::Grammar reply_grammar(const ReplyPlan& plan, bool forces_call, const OutputFormat& output);

}  // namespace hunch::text
