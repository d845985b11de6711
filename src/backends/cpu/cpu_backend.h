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
  // With `expert_cache_bytes`, it reads mixtures' experts on demand into a cache of that size.
  CpuBackend(const cpu::Kernels& kernels, int threads, CacheTypes cache_types = {},
             std::optional<uint64_t> expert_cache_bytes = {},
             cpu::ThreadPool::Workers workers = cpu::ThreadPool::Workers::own);
  ~CpuBackend() override;

  std::unique_ptr<LocalStage> compile_local(const Graph& graph) override;
  void lend_memory(uint64_t bytes) override;
  cpu::ThreadPool& pool() { return pool_; }

 private:
  const cpu::Kernels& kernels_;
  CacheTypes cache_types_;
  cpu::ThreadPool pool_;
  std::unique_ptr<cpu::ExpertCache> experts_;
  cpu::WeightStore weights_;
  Buffer arena_;  // the working memory of a pass, which its stages take in turn
};

}  // namespace hunch
