#pragma once

#include <vector>

#include "text/chat/turn.h"

namespace hunch::text {

// Most templates show no ids, so only the order ties a result to its call, while clients send results as they finish.
// In the result, a reply that came as several messages is one, each call has an id, and each result follows its call's
// message in the order of the calls, with the call's `tool_call_id` and `name`. A call that lacks a result while a
// later one of its message has one gets a note.
std::vector<Turn> in_order(std::vector<Turn> turns);

// A result as the user's text, for one that answers no call.
Turn as_user_text(const Turn& result);

}  // namespace hunch::text
