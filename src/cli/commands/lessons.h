#pragma once

#include <vector>

#include "cli/prompts.h"
#include "hunch/teach.h"

namespace hunch::cli {

// Throws an error that names the line for a field that the server would refuse.
std::vector<Lesson> lessons_of(std::vector<Prompt> prompts, const Model& model);

}  // namespace hunch::cli
