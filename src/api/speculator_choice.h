#pragma once

#include "graph/backend.h"
#include "hunch/engine.h"
#include "speculate/speculator.h"

namespace hunch {

// Builds the drafters that the options ask for. Throws for invalid options before it loads any weights.
Speculator make_speculator(const Model& model, const EngineOptions& options, Backend& backend);

}  // namespace hunch
