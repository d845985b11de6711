#pragma once

#include <string_view>
#include <vector>

#include "text/tokenizer/tokenizer.h"

namespace hunch::text {

// The tokens with which the model would begin another message. A reply ends at one, since the rest would be the
// user's or a tool's words, made up.
std::vector<Token> find_turn_openers(std::string_view template_source, const Tokenizer& tokenizer);

}  // namespace hunch::text
