#pragma once

#include <vector>

#include "cli/prompts.h"

namespace hunch::cli {

// The default set of `hunch bench decode`: short prompts whose replies range from new text to near copies.
std::vector<Prompt> built_in_prompts();

}  // namespace hunch::cli
