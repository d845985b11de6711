#include "runtime/backend_choice.h"

#include <algorithm>

#include "backends/cpu/cpu_backend.h"
#include "backends/cpu/dispatch.h"
#include "backends/cpu/stage_cache.h"
#include "backends/devices.h"
#include "base/expect.h"
#include "base/system.h"
#include "engine/limits.h"
#include "runtime/model_parts.h"

namespace hunch {

BackendChoice::BackendChoice(const EngineOptions& options)
    : isa(options.isa.value_or(best_isa())),
      threads(options.threads == 0 ? cpu::default_thread_count() : options.threads),
      cache_types{options.key_cache, options.value_cache},
      checks_memory(options.checks_memory) {
  expect_within("the thread count", threads, 1, cpu::ThreadPool::kMaxThreads);
}

uint64_t BackendChoice::bytes_of(const gguf::Tensor& tensor) const {
  const bool is_matrix = tensor.shape.size() > 1;
  return is_matrix ? cpu::PackedMatrix(tensor, cpu::kernels_for(isa)).bytes() : tensor.width() * sizeof(float);
}

uint64_t BackendChoice::cache_bytes(const Graph& graph, int context) const {
  const CacheUse use = cpu::StageCache(graph, cache_types).use();
  const size_t pages = ceil_div(context, cpu::kPagePositions) + 1;
  return 2 * use.bytes_for(pages) - pages * use.page_bytes;
}

void BackendChoice::add_model(MemoryNeeds& needs, const Model& model, int context) const {
  int64_t widest = 0;
  for (const gguf::Tensor& tensor : model.parts().file.tensors()) {
    needs.weights += bytes_of(tensor);
    widest = std::max(widest, tensor.width());
  }
  const Architecture& architecture = *model.parts().architecture;
  const ModelShape shape = architecture.shape();
  needs.cache += cache_bytes(architecture.layers(0, shape.layers), context);
  // A prefill's activations, and a large tree's logits.
  needs.working += sizeof(float) * (kPrefillRows * (2 * widest + 6 * shape.carried) + uint64_t{32} * shape.vocabulary);
}

MemoryNeeds BackendChoice::memory_for(const Model& model, const NeuralDrafter& draft, int context) const {
  constexpr uint64_t kTables = 32 << 20;  // of the drafters
  MemoryNeeds needs{.working = kTables};
  add_model(needs, model, context);
  draft.add_memory(needs, *this, context);
  return needs;
}

void BackendChoice::expect_memory(const MemoryNeeds& needs, const NeuralDrafter& draft) const {
  if (const auto available = os::available_memory(); checks_memory && available && needs.total() > *available) {
    const auto megabytes = [](uint64_t bytes) { return ceil_div(bytes, 1'000'000); };
    fail(ErrorKind::io,
         "the model does not fit in memory: it needs {} MB for its weights{} and {} MB more to run, and {} MB is "
         "available; use a smaller file, close other programs, add a machine with `stages.joins`, or try anyway with "
         "`checks_memory = false`",
         megabytes(needs.weights), draft.name().empty() ? "" : ", with the drafter's,",
         megabytes(needs.cache + needs.working), *available / 1'000'000);
  }
}

std::unique_ptr<LocalBackend> BackendChoice::open_cpu() const {
  return std::make_unique<CpuBackend>(cpu::kernels_for(isa), threads, cache_types);
}

std::unique_ptr<LocalBackend> BackendChoice::open(const Device& device, int ram_expert_layers,
                                                  const DeviceOptions& options) const {
  return ggml_module().open({.name = device.name,
                             .threads = threads,
                             .cache_types = cache_types,
                             .ram_expert_layers = ram_expert_layers,
                             .log = options.log});
}

// The cache grows with use, so only a first page of it must fit.
std::unique_ptr<Backend> BackendChoice::make_for(const Model& model, const NeuralDrafter& draft) const {
  expect_memory(memory_for(model, draft, 1), draft);
  return open_cpu();
}

bool has_stages(const EngineOptions& options) {
  const StageOptions& stages = options.stages;
  if (stages.joins.empty() && (!stages.spares.empty() || !stages.layers.empty()))
    fail(ErrorKind::invalid_argument,
         "`stages.spares` and `stages.layers` need at least one machine in `stages.joins`");
  return !stages.joins.empty();
}

int context_of(const Model& model, const EngineOptions& options) {
  if (options.context < 0 || options.context > LocalStage::kMaxLength) {
    fail(ErrorKind::invalid_argument, "the context must be from 0 (the model's) to {}, not {}", LocalStage::kMaxLength,
         options.context);
  }
  return options.context == 0 ? model.context_length() : options.context;
}

}  // namespace hunch
