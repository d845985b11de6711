#pragma once

#include <vector>

#include "cli/prompts.h"
#include "hunch/model.h"

namespace hunch::cli {

// The default set of `hunch bench decode`: short prompts whose replies range from new text to near copies.
std::vector<Prompt> built_in_prompts();

Request first_turn(const Model& model, const Prompt& prompt, float temperature, uint64_t seed, int max_tokens);

}  // namespace hunch::cli
