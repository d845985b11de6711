#pragma once

#include <memory>

#include "graph/backend.h"
#include "hunch/info.h"

namespace hunch {

// Engine options with the defaults filled in.
struct BackendChoice {
  explicit BackendChoice(const EngineOptions& options);

  MemoryNeeds memory_for(const Model& model, const Model* draft, int context) const;
  // Throws if the models cannot fit in memory.
  std::unique_ptr<Backend> make_for(const Model& model, const Model* draft = nullptr) const;

  Isa isa;
  int threads;
  CacheTypes cache_types;
  bool checks_memory;
};

// The context that the options ask for. Throws if it is out of range.
int context_of(const Model& model, const EngineOptions& options);

}  // namespace hunch
