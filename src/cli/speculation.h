#pragma once

#include <string>
#include <string_view>

#include "cli/commands.h"

// Setting speculation up from flags, and showing what it did.
namespace hunch::cli {

// Adds the draft model and the warm start. A model that the user named must load and match. A paired one is fetched
// with a notice, and if that fails, there is a notice and no draft model.
EngineOptions with_speculation(EngineOptions options, const SpeculationFlags& flags, const Model& model);

// Such as "2.1x plain; drafted by model 48%, suffix 12%", or why nothing was drafted.
std::string describe_drafting(const Timings& timings);

// For --show-drafts: colours text by its drafter, or brackets it where there is no colour.
void print_drafted(std::string_view text, std::string_view drafter);
void print_legend(const Timings& timings);

void print_statistics(const Engine& engine);

}  // namespace hunch::cli
