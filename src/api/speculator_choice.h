#pragma once

#include "graph/backend.h"
#include "hunch/engine.h"
#include "speculate/speculator.h"

namespace hunch {

// Null unless the options give a draft model and let it draft.
const Model* draft_model_in_use(const EngineOptions& options);

// Builds the drafters that the options ask for. Throws for invalid options before it loads any weights.
Speculator make_speculator(const Model& model, const EngineOptions& options, Backend& backend,
                           Speculator::Clock clock = {});

}  // namespace hunch
