#pragma once

#include "distributed/ring/planner.h"
#include "models/architecture.h"
#include "runtime/backend_choice.h"

namespace hunch {

// Layers that share caches cannot be parted, so the first of them stands for all, and the others are empty.
Graph graph_of(const Architecture& architecture, int layer);

// What a planner needs to know of a model.
ring::Demand demand_of(const Model& model, const NeuralDrafter& draft, const BackendChoice& choice, int context);

}  // namespace hunch
