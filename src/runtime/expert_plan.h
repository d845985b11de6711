#pragma once

#include <cstdint>
#include <string>

#include "hunch/engine.h"
#include "runtime/neural_drafter.h"

// Whether a mixture's experts are read on demand, and how the memory is then divided.
namespace hunch {

struct BackendChoice;

// The experts of a model's layers. All zero for a dense model.
struct ExpertSizes {
  ExpertSizes(const Model& model, const BackendChoice& choice);
  // For a caller that has recorded the layers already.
  ExpertSizes(const Graph& graph, const BackendChoice& choice);

  uint64_t loaded = 0;
  uint64_t a_token = 0;  // as the file stores them
  uint64_t largest = 0;  // one expert, likewise
  uint64_t scratch_a_row = 0;
};

// The options with which a model runs. If it is a mixture that does not fit, they have an expert cache, a memory
// budget, a larger chunk of prefill, and the CPU for a device. A second call changes nothing.
EngineOptions with_expert_cache(const Model& model, EngineOptions options, const NeuralDrafter& draft);

// What the budget has left for the expert cache to borrow, beside a request of this context. 0 without both.
uint64_t lendable_bytes(const Model& model, const EngineOptions& options, const NeuralDrafter& draft, int context);

// For the log. The options have an expert cache.
std::string describe_expert_cache(const Model& model, const EngineOptions& options, const NeuralDrafter& draft);

}  // namespace hunch
