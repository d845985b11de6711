#pragma once

#include <memory>

#include "backends/local_stage.h"
#include "graph/language_model.h"
#include "hunch/info.h"
#include "runtime/neural_drafter.h"

namespace hunch {

// Engine options with the defaults filled in.
struct BackendChoice {
  explicit BackendChoice(const EngineOptions& options);

  uint64_t bytes_of(const gguf::Tensor& tensor) const;  // once it is loaded
  // With a page for the drafts, and one checkpoint.
  uint64_t cache_bytes(const Graph& graph, int context) const;
  void add_model(MemoryNeeds& needs, const Model& model, int context) const;
  MemoryNeeds memory_for(const Model& model, const NeuralDrafter& draft, int context) const;
  // Throws if the system cannot give that much.
  void expect_memory(const MemoryNeeds& needs, const NeuralDrafter& draft) const;

  std::unique_ptr<LocalBackend> open_cpu() const;
  std::unique_ptr<LocalBackend> open(const Device& device, int ram_expert_layers, const DeviceOptions& options) const;
  // The cpu back end, if the models fit in memory.
  std::unique_ptr<Backend> make_for(const Model& model, const NeuralDrafter& draft = {}) const;

  Isa isa;
  int threads;
  CacheTypes cache_types;
  bool checks_memory;
};

// Throws for options that mean nothing without stages.
bool has_stages(const EngineOptions& options);

// The context that the options ask for. Throws if it is out of range.
int context_of(const Model& model, const EngineOptions& options);

}  // namespace hunch
