#include "api/backend_choice.h"

#include <algorithm>

#include "api/model_parts.h"
#include "backends/cpu/cpu_backend.h"
#include "backends/cpu/dispatch.h"
#include "backends/cpu/stage_cache.h"
#include "backends/devices.h"
#include "base/expect.h"
#include "base/system.h"
#include "engine/limits.h"
#include "speculate/drafters/block_drafter.h"
#include "speculate/drafters/model_drafter.h"
#include "speculate/drafters/mtp_drafter.h"

namespace hunch {
namespace {

// With a page for the drafts, and one checkpoint.
uint64_t cache_bytes(const Graph& graph, const BackendChoice& choice, int context) {
  const CacheUse use = cpu::StageCache(graph, choice.cache_types).use();
  const size_t pages = ceil_div(context, cpu::kPagePositions) + 1;
  return 2 * use.bytes_for(pages) - pages * use.page_bytes;
}

void add_model(MemoryNeeds& needs, const BackendChoice& choice, const Model::Parts& model, int context) {
  int64_t widest = 0;
  for (const gguf::Tensor& tensor : model.file.tensors()) {
    needs.weights += choice.bytes_of(tensor);
    widest = std::max(widest, tensor.width());
  }
  const ModelShape shape = model.architecture->shape();
  needs.cache += cache_bytes(model.architecture->layers(0, shape.layers), choice, context);
  // A prefill's activations, and a large tree's logits.
  needs.working += sizeof(float) * (kPrefillRows * (2 * widest + 6 * shape.carried) + uint64_t{32} * shape.vocabulary);
}

// It borrows the target's embedding table and head, and caches every position.
void add_block_model(MemoryNeeds& needs, const BackendChoice& choice, const Model::Parts& target,
                     const BlockModel::Parts& block, int context) {
  for (const gguf::Tensor& tensor : block.file.tensors()) needs.weights += choice.bytes_of(tensor);
  const DFlash drafter(block.dflash, *target.architecture);
  needs.cache += cache_bytes(drafter.layers(), choice, context);
  // A prefill's taps, as they are computed and as they are handed over, and a pass's logits.
  const ModelShape shape = target.architecture->shape();
  needs.working += sizeof(float) * (2 * drafter.taps().size() * kPrefillRows * shape.width +
                                    BlockDrafter::kBlocksAPass * block.dflash.block_size * shape.vocabulary);
}

// It borrows the target's embedding table and head, and its own weights may be in the target's file.
void add_mtp(MemoryNeeds& needs, const BackendChoice& choice, const Architecture& target, const Architecture& owner,
             int context) {
  const Graph layer = owner.mtp(target).layer;
  for (const auto& [tensor, share] : layer.tensors()) {
    if (&owner != &target && tensor.name.starts_with("blk.")) needs.weights += choice.bytes_of(tensor);
  }
  needs.cache += cache_bytes(layer, choice, context);
  needs.working += sizeof(float) * MtpDrafter::kMaxWaiting * target.shape().width;
}

}  // namespace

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

MemoryNeeds BackendChoice::memory_for(const Model& model, const DraftModels& draft, int context) const {
  constexpr uint64_t kTables = 32 << 20;  // of the drafters
  MemoryNeeds needs{.working = kTables};
  add_model(needs, *this, model.parts(), context);
  if (draft.model != nullptr) add_model(needs, *this, draft.model->parts(), std::min(context, ModelDrafter::kMaxHeld));
  if (draft.block != nullptr) add_block_model(needs, *this, model.parts(), draft.block->parts(), context);
  if (draft.mtp != nullptr)
    add_mtp(needs, *this, *model.parts().architecture, *draft.mtp->parts().architecture, context);
  return needs;
}

void BackendChoice::expect_memory(const MemoryNeeds& needs, const DraftModels& draft) const {
  if (const auto available = os::available_memory(); checks_memory && available && needs.total() > *available) {
    const auto megabytes = [](uint64_t bytes) { return ceil_div(bytes, 1'000'000); };
    fail(ErrorKind::io,
         "the model does not fit in memory: it needs {} MB for its weights{} and {} MB more to run, and {} MB is "
         "available; use a smaller file, close other programs, add a --stage, or try anyway with --no-memory-check",
         megabytes(needs.weights), draft.model != nullptr || draft.block != nullptr ? ", with the draft model's," : "",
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
std::unique_ptr<Backend> BackendChoice::make_for(const Model& model, const DraftModels& draft) const {
  expect_memory(memory_for(model, draft, 1), draft);
  return open_cpu();
}

bool has_stages(const EngineOptions& options) {
  const StageOptions& stages = options.stages;
  if (stages.joins.empty() && (!stages.spares.empty() || !stages.layers.empty()))
    fail(ErrorKind::invalid_argument, "--spare and --layers need at least one --stage");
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
