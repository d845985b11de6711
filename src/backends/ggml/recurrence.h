#pragma once

#include "backends/ggml/program.h"
#include "backends/ggml/state_cache.h"
#include "backends/ggml/weights.h"

namespace hunch::ggml {

// Adds a Gated DeltaNet layer, as StateCache has planned the pass. Returns a row for each of the pass's.
ggml_tensor* add_delta_net(Program& program, StageWeights& weights, const StateCache& cache, const op::DeltaNet& net,
                           ggml_tensor* channels, ggml_tensor* decays, ggml_tensor* strengths);

}  // namespace hunch::ggml
