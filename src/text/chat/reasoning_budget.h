#pragma once

#include <memory>

#include "hunch/constraint.h"
#include "text/chat/reply_plan.h"
#include "text/tokenizer/tokenizer.h"

namespace hunch::text {

// Adds to `inner`, which may be null, that the reasoning is closed once it has `budget` tokens. The closing waits for
// the end of a character or of a call, and has the line ends that the template writes.
std::shared_ptr<const Constraint> limit_reasoning(std::shared_ptr<const Constraint> inner, const ReplyPlan& plan,
                                                  int budget, std::shared_ptr<const Tokenizer> tokenizer);

}  // namespace hunch::text
