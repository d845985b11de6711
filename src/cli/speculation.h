#pragma once

#include "cli/commands/commands.h"

namespace hunch::cli {

// Adds the draft model and the warm start. A model that the user named must load. The default one is fetched in the
// background, and `on_later_notice` hears how that ends.
EngineOptions with_speculation(EngineOptions options, const SpeculationFlags& flags, const Model& model,
                               const std::function<void(std::string_view line)>& on_later_notice = {});
// The same, but it waits for that download.
EngineOptions with_whole_speculation(EngineOptions options, const SpeculationFlags& flags, const Model& model);

}  // namespace hunch::cli
