#pragma once

#include "cli/commands.h"

namespace hunch::cli {

// Adds the draft model and the warm start. A model that the user named must load and match. A paired one is fetched
// with a notice, and if that fails, there is a notice and no draft model.
EngineOptions with_speculation(EngineOptions options, const SpeculationFlags& flags, const Model& model);

}  // namespace hunch::cli
