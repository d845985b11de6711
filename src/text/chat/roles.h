#pragma once

#include <vector>

#include "text/chat/turn.h"

// Ways to rewrite a conversation for a template that does not take its roles as they come. In each enum, a value does
// what the one before it does, and more.
namespace hunch::text {

enum class Recast { nothing, developer_as_system, late_system_as_user, system_as_user };

enum class Alternation {
  as_given,
  joined,      // neighbours of one role are one message, with empty replies gone and stray results as the user's
  user_first,  // an empty message of the user's comes first, unless there is one
  strict,      // the two roles alternate even where calls and results are not counted, as Mistral's templates count
};

bool is_instruction(const Turn& turn);

std::vector<Turn> recast(std::vector<Turn> turns, Recast how);
// The last message stays the last, unless all are instructions.
std::vector<Turn> alternate(std::vector<Turn> turns, Alternation how);

}  // namespace hunch::text
