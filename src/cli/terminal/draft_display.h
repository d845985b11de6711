#pragma once

#include <string>
#include <string_view>

#include "hunch/engine.h"

// Shows what speculation did.
namespace hunch::cli {

// Such as "about 2.1x plain; guessed by model 48%, suffix 12%", or why nothing was drafted.
std::string describe_drafting(const Timings& timings);

// For --show-drafts: colours text by its drafter, or brackets it where there is no colour.
void print_drafted(std::string_view text, std::string_view drafter);
void print_legend(const Timings& timings);

void print_statistics(const Engine& engine);

}  // namespace hunch::cli
