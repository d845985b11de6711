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
};

}  // namespace hunch
