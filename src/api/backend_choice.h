#pragma once

#include <memory>

#include "backends/cpu/cpu_backend.h"
#include "backends/cpu/dispatch.h"
#include "hunch/engine.h"

namespace hunch {

// Engine options with the defaults filled in.
struct BackendChoice {
  explicit BackendChoice(const EngineOptions& options)
      : isa(options.isa.value_or(best_isa())),
        threads(options.threads == 0 ? cpu::default_thread_count() : options.threads) {}

  std::unique_ptr<Backend> make() const { return std::make_unique<CpuBackend>(cpu::kernels_for(isa), threads); }

  Isa isa;
  int threads;
};

}  // namespace hunch
