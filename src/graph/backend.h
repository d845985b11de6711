#pragma once

#include <memory>

#include "graph/graph.h"
#include "graph/stage.h"

namespace hunch {

struct CacheTypes {
  CacheType keys = CacheType::f16;
  CacheType values = CacheType::f16;
};

// Turns graphs into stages. A back end outlives its stages, and they share its threads and weights: use only one of
// them at a time.
class Backend {
 public:
  virtual ~Backend() = default;
  // Reads the weights that this back end does not hold yet.
  virtual std::unique_ptr<Stage> compile(const Graph& graph) = 0;
  // A back end that reads experts on demand may use so many more bytes for them, until the next call.
  virtual void lend_memory(uint64_t /*bytes*/) {}
};

}  // namespace hunch
