#pragma once

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/thread_pool.h"
#include "backends/cpu/weight_store.h"
#include "backends/local_stage.h"
#include "base/buffer.h"
#include "graph/backend.h"

namespace hunch {

// Packs weights, fuses ops and runs them on a thread pool. Gives the bits of the reference back end.
class CpuBackend final : public LocalBackend {
 public:
  CpuBackend(const cpu::Kernels& kernels, int threads, CacheTypes cache_types = {})
      : kernels_(kernels), cache_types_(cache_types), pool_(threads), weights_(kernels) {}

  std::unique_ptr<LocalStage> compile_local(const Graph& graph) override;

 private:
  const cpu::Kernels& kernels_;
  CacheTypes cache_types_;
  cpu::ThreadPool pool_;
  cpu::WeightStore weights_;
  Buffer arena_;  // the working memory of a pass, which its stages take in turn
};

}  // namespace hunch
