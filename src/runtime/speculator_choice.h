#pragma once

#include "hunch/engine.h"
#include "runtime/backend_choice.h"
#include "speculate/speculator.h"

namespace hunch {

// Builds the drafters that the options ask for. Throws for invalid options before it loads any weights.
Speculator make_speculator(const Model& model, const EngineOptions& options, Backend& backend,
                           Speculator::Clock clock = {});

}  // namespace hunch
