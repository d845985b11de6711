#pragma once

#include "graph/backend.h"

namespace hunch {

// Runs each op as reference_ops.h defines it, one row at a time on one thread. It exists to test the others.
class ReferenceBackend final : public Backend {
 public:
  explicit ReferenceBackend(CacheTypes cache_types = {}) : cache_types_(cache_types) {}

  std::unique_ptr<Stage> compile(const Graph& graph) override;

 private:
  CacheTypes cache_types_;
};

}  // namespace hunch
