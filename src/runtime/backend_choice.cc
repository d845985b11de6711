#include "runtime/backend_choice.h"

#include <algorithm>

#include "backends/cpu/expert_reader.h"
#include "backends/cpu/thread_pool.h"
#include "base/arithmetic.h"
#include "base/expect.h"
#include "base/system.h"
#include "engine/image_queue.h"
#include "engine/limits.h"
#include "runtime/expert_plan.h"
#include "runtime/model_parts.h"

namespace hunch {
namespace {

// Without the embedding tables, of which a pass reads only a few rows.
uint64_t weight_bytes(const Graph& graph, const BackendChoice& choice) {
  uint64_t bytes = 0;
  for (const auto& [tensor, share] : graph.tensors()) bytes += share > 0 ? choice.bytes_of(tensor) : 0;
  return bytes;
}

}  // namespace

BackendChoice::BackendChoice(const EngineOptions& options)
    : setup{.threads = options.threads == 0 ? cpu::default_thread_count() : options.threads,
            .cache_types = {options.key_cache, options.value_cache},
            .isa = options.isa.value_or(best_isa()),
            .expert_cache_bytes = options.expert_cache_bytes},
      checks_memory(options.checks_memory),
      prefill_rows(std::max(options.prefill_rows, kPrefillRows)) {
  expect_within("the thread count", setup.threads, 1, cpu::ThreadPool::kMaxThreads);
}

uint64_t BackendChoice::cache_bytes(const Graph& graph, int context) const {
  const CacheUse use = type->empty_cache(graph, setup);
  const size_t pages = ceil_div(context, use.page_positions) + 1;
  return 2 * use.bytes_for(pages) - pages * use.page_bytes;
}

void BackendChoice::add_model(MemoryNeeds& needs, const Model& model, int context) const {
  int64_t widest = 0;
  for (const gguf::Tensor& tensor : model.parts().file.tensors()) {
    const bool is_read_on_demand = setup.expert_cache_bytes && tensor.name.ends_with("_exps.weight");
    needs.weights += is_read_on_demand ? 0 : bytes_of(tensor);
    widest = std::max(widest, tensor.width());
  }
  const Architecture& architecture = *model.parts().architecture;
  const ModelShape shape = architecture.shape();
  const Graph layers = architecture.layers(0, shape.layers);
  needs.cache += cache_bytes(layers, context);
  // Latent attention's queries are wider than any matrix's input.
  for (const Op& op : layers.ops()) {
    if (std::holds_alternative<op::RowAttention>(op.kind))
      widest = std::max<int64_t>(widest, int64_t{2} * layers.shape(op.operands[0]).width);
  }
  // A prefill's activations, and a large tree's logits.
  const int64_t rows = shape.pooling && !shape.pooling->is_causal ? shape.context : prefill_rows;
  needs.working += sizeof(float) * (rows * (2 * widest + 6 * shape.carried) + uint64_t{32} * shape.vocabulary);
  if (!setup.expert_cache_bytes) return;
  const ExpertSizes experts(layers, *this);
  if (experts.loaded == 0) return;
  // Sliding layers keep all of a large chunk until its pass has ended.
  const CacheUse use = type->empty_cache(layers, setup);
  needs.working += rows / use.page_positions * use.sliding_page_bytes;
  needs.working += rows * experts.scratch_a_row + cpu::ExpertReader::memory_for(experts.largest);
}

MemoryNeeds BackendChoice::memory_for(const Model& model, const NeuralDrafter& draft, int context) const {
  constexpr uint64_t kTables = 32 << 20;  // an allowance for the tables of the drafters without weights
  MemoryNeeds needs{.weights = setup.expert_cache_bytes.value_or(0), .working = kTables};
  add_model(needs, model, context);
  const uint64_t alone = needs.total();
  draft.add_memory(needs, *this, context);
  // DFlash's five or six layers have the largest KV cache of the published drafters.
  constexpr uint64_t kDrafterBytesAPosition = 24 << 10;
  const uint64_t reserved = alone + draft.reserve.bytes;
  needs.weights += reserved - std::min(reserved, needs.total());
  if (draft.reserve.awaits_taps) needs.cache += kDrafterBytesAPosition * context;
  return needs;
}

MemoryNeeds BackendChoice::memory_for_images(const Model& model) const {
  const std::optional<Vision>& vision = model.parts().vision;
  if (!vision) return {};
  const uint64_t rows = 2 * (ImageQueue::kMaxRows + vision->settings().max_cells);
  MemoryNeeds needs{.working =
                        vision->working_bytes() + sizeof(float) * rows * model.parts().architecture->shape().width};
  for (const Graph& graph : vision->graphs()) {
    for (const TensorUse& use : graph.tensors()) needs.weights += bytes_of(use.tensor);
  }
  return needs;
}

MemoryNeeds BackendChoice::memory_with_images(const Model& model, const NeuralDrafter& draft, int context) const {
  const MemoryNeeds text = memory_for(model, draft, context), images = memory_for_images(model);
  return {text.weights + images.weights, text.cache, text.working + images.working};
}

planner::Demand BackendChoice::demand_of(const Architecture& architecture) const {
  const int layers = architecture.shape().layers;
  planner::Demand demand{.last_cut = architecture.shape().last_cut};
  for (int layer = 0; layer < layers; ++layer) {
    const Graph graph = graph_of(architecture, layer);
    const CacheUse use = type->empty_cache(graph, setup);
    demand.layers.push_back({weight_bytes(graph, *this), use.page_bytes, use.fixed_bytes()});
    demand.page_positions = use.page_positions;
  }
  return demand;
}

planner::Demand BackendChoice::demand_of(const Model& model, const NeuralDrafter& draft, int context) const {
  const Architecture& architecture = *model.parts().architecture;
  const int layers = architecture.shape().layers;
  planner::Demand demand = demand_of(architecture);
  const MemoryNeeds alone = memory_for(model, {}, context);
  const MemoryNeeds all = memory_for(model, draft, context);
  demand.working = type->working_bytes(alone.working);
  demand.first_machine_bytes = alone.weights - demand.sum(0, layers).weights + all.total() - alone.total();
  demand.head_reads = weight_bytes(architecture.head(), *this);
  // Drafting takes several passes of the drafter, but nearly all of them run while the coordinator would wait anyway.
  demand.drafter_reads = static_cast<uint64_t>(draft.bytes_a_step() / 2);
  return demand;
}

void BackendChoice::expect_memory(const MemoryNeeds& needs, const NeuralDrafter& draft) const {
  if (const auto available = os::available_memory(); checks_memory && available && needs.total() > *available) {
    const auto megabytes = [](uint64_t bytes) { return ceil_div(bytes, 1'000'000); };
    fail(ErrorKind::io,
         "the model does not fit in memory: it needs {} MB for its weights{}{} and {} MB more to run, and {} MB is "
         "available; use a smaller file, close other programs, add a machine with `stages.joins`, or try anyway with "
         "`checks_memory = false`",
         megabytes(needs.weights), setup.expert_cache_bytes ? " other than experts" : "",
         draft.name().empty() ? "" : ", with the drafter's,", megabytes(needs.cache + needs.working),
         *available / 1'000'000);
  }
}

// The KV cache grows with use, so only its first page must fit.
std::unique_ptr<Backend> BackendChoice::make_for(const Model& model, const NeuralDrafter& draft) const {
  expect_memory(memory_for(model, draft, 1), draft);
  return open();
}

Graph graph_of(const Architecture& architecture, int layer) {
  const ModelShape shape = architecture.shape();
  return layer > shape.last_cut ? Graph()
                                : architecture.layers(layer, layer < shape.last_cut ? layer + 1 : shape.layers);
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
  if (options.context == 0) return model.default_context();
  // An encoder has no positions beyond its own.
  return model.purpose() == Purpose::generation ? options.context : std::min(options.context, model.context_length());
}

int useful_context(const Model& model, const EngineOptions& options) {
  constexpr int kUsefulContext = 2048;  // a server's pool books memory for as much
  const int context = context_of(model, options);
  return has_stages(options) ? context : std::min(context, kUsefulContext);
}

}  // namespace hunch
