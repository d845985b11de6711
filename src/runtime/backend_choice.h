#pragma once

#include <memory>
#include <optional>

#include "backends/registry.h"
#include "distributed/planner/planner.h"
#include "graph/language_model.h"
#include "hunch/info.h"
#include "models/architecture.h"
#include "runtime/neural_drafter.h"

namespace hunch {

// A back end with its settings, before it is opened, and the memory that models will take on it.
struct BackendChoice {
  // The cpu back end, whatever device the options name. Throws for a thread count that is out of range.
  explicit BackendChoice(const EngineOptions& options);

  // The size of a tensor once it is loaded.
  uint64_t bytes_of(const gguf::Tensor& tensor) const { return type->weight_bytes(tensor, setup); }
  // The KV cache of one sequence, with a page for the drafts and one checkpoint.
  uint64_t cache_bytes(const Graph& graph, int context) const;
  void add_model(MemoryNeeds& needs, const Model& model, int context) const;
  // Without the image encoder, which may never be loaded.
  MemoryNeeds memory_for(const Model& model, const NeuralDrafter& draft, int context) const;
  // The image encoder's, if the model has one, with the rows that wait in the engine. For the cpu back end.
  MemoryNeeds memory_for_images(const Model& model) const;
  // The sum of those two.
  MemoryNeeds memory_with_images(const Model& model, const NeuralDrafter& draft, int context) const;
  // What the layers alone need, which is all that a stage must know.
  planner::Demand demand_of(const Architecture& architecture) const;
  // `memory_for` layer by layer, for the planner.
  planner::Demand demand_of(const Model& model, const NeuralDrafter& draft, int context) const;
  // Throws if the system cannot give that much.
  void expect_memory(const MemoryNeeds& needs, const NeuralDrafter& draft) const;

  std::unique_ptr<LocalBackend> open() const { return type->open(setup); }
  // As `open`, but throws if the models do not fit in the system's memory.
  std::unique_ptr<Backend> make_for(const Model& model, const NeuralDrafter& draft = {}) const;

  const BackendType* type = &cpu_backend_type();
  Device device;  // without a name for the cpu back end
  BackendSetup setup;
  bool checks_memory;
  int prefill_rows;  // the most in one pass
};

// The graph of one layer. Layers that share KV caches cannot be separated, so the first of them stands for all, and the
// graphs of the others are empty.
Graph graph_of(const Architecture& architecture, int layer);

// Whether the model is to run on several machines. Throws for options that mean nothing without stages.
bool has_stages(const EngineOptions& options);

// The context that the options ask for. Throws if it is out of range.
int context_of(const Model& model, const EngineOptions& options);

// The context that must fit beside a drafter, or beside all of a mixture's experts. A ring plans for the whole one.
int useful_context(const Model& model, const EngineOptions& options);

}  // namespace hunch
