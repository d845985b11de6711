#pragma once

#include <memory>

#include "backends/cpu/step.h"
#include "backends/cpu/weight_store.h"

namespace hunch::cpu {

// Groups the rows by expert, so that each expert's weights are read once in a pass.
std::unique_ptr<Step> experts_step(const Graph& graph, const Op& op, WeightStore& weights);

}  // namespace hunch::cpu
