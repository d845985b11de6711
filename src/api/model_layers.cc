#include "api/model_layers.h"

#include "api/model_parts.h"
#include "api/speculator_choice.h"
#include "backends/cpu/dispatch.h"
#include "backends/cpu/stage_cache.h"
#include "base/hash.h"
#include "base/system.h"

namespace hunch {
namespace {

constexpr int kWindowRows = 8;
constexpr uint64_t kTimedBytes = 48 << 20;  // past most caches, and within what a stage may use beyond its share

// Layers that share caches cannot be parted, so the first of them stands for all.
Graph graph_of(const Architecture& architecture, int layer) {
  const ModelShape shape = architecture.shape();
  return layer > shape.last_cut ? Graph()
                                : architecture.layers(layer, layer < shape.last_cut ? layer + 1 : shape.layers);
}

// Without the embedding tables.
uint64_t weight_bytes(const Graph& graph, const BackendChoice& choice) {
  uint64_t bytes = 0;
  for (const auto& [tensor, share] : graph.tensors()) bytes += share > 0 ? choice.bytes_of(tensor) : 0;
  return bytes;
}

template <class T>
uint64_t hash_items(const std::vector<T>& items, uint64_t seed) {
  if constexpr (std::is_arithmetic_v<T>) {
    return hash_bytes({reinterpret_cast<const char*>(items.data()), items.size() * sizeof(T)}, seed);
  } else {
    for (const T& item : items) seed = hash_bytes(item, seed);
    return seed;
  }
}

// The same whether or not the file is split into parts.
uint64_t hash_of_header(const gguf::Reader& file) {
  uint64_t hash = 0;
  for (const auto& [key, value] : file.metadata().entries()) {
    if (key.starts_with("split.")) continue;
    const uint64_t seed = hash_bytes(key, hash);
    hash = std::visit([&](const auto& items) { return hash_items(items, seed); }, value.items);
  }
  for (const gguf::Tensor& tensor : file.tensors())
    hash += hash_items(tensor.shape, hash_bytes(tensor.name, static_cast<uint64_t>(tensor.type)));
  return hash;
}

ring::Demand demand_of(const Model& model, const EngineOptions& options, const BackendChoice& choice) {
  const Architecture& architecture = *model.parts().architecture;
  const int layers = architecture.shape().layers;
  ring::Demand demand{.page_positions = cpu::kPagePositions, .last_cut = architecture.shape().last_cut};
  for (int layer = 0; layer < layers; ++layer) {
    const Graph graph = graph_of(architecture, layer);
    const CacheUse use = cpu::StageCache(graph, choice.cache_types).use();
    demand.layers.push_back({weight_bytes(graph, choice), use.page_bytes, use.fixed_bytes()});
  }
  const DraftModels draft = draft_models_in_use(model, options);
  const MemoryNeeds alone = choice.memory_for(model, {}, context_of(model, options));
  const MemoryNeeds all = choice.memory_for(model, draft, context_of(model, options));
  demand.working = alone.working;
  demand.coordinator_holds = alone.weights - demand.sum(0, layers).weights + all.total() - alone.total();
  demand.head_reads = weight_bytes(architecture.head(), choice);
  // A window takes several passes, but nearly all of them run while the coordinator would wait anyway.
  demand.drafter_reads = static_cast<uint64_t>(draft.bytes_a_step(model) / 2);
  return demand;
}

}  // namespace

ModelLayers::ModelLayers(Model model, const EngineOptions& options)
    : model_(std::move(model)),
      choice_(options),
      budget_(options.memory_budget),
      backend_(cpu::kernels_for(choice_.isa), choice_.threads, choice_.cache_types),
      facts_{.name = std::string(model_.parts().file.metadata().string("general.name").value_or("")),
             .hash = hash_of_header(model_.parts().file),
             .width = model_.parts().architecture->shape().carried,
             .cache_types = choice_.cache_types,
             .demand = demand_of(model_, options, choice_),
             .taps = draft_models_in_use(model_, options).taps(model_),
             .context = options.context},
      ms_a_byte_(measure_speed()) {}

double ModelLayers::measure_speed() {
  const int end = facts_.layers();
  int first = facts_.demand.last_cut;
  while (first > 1 && facts_.demand.sum(first - 1, end).weights <= kTimedBytes) --first;
  const std::unique_ptr<Stage> stage = backend_.compile(model_.parts().architecture->layers(first, end));
  return ring::time_pass(*stage, facts_.width, kWindowRows) /
         static_cast<double>(facts_.demand.sum(first, end).weights);
}

ring::Machine ModelLayers::machine() {
  if (budget_) return {*budget_, ms_a_byte_};
  const std::optional<uint64_t> available = choice_.checks_memory ? os::available_memory() : std::nullopt;
  if (!available) return {UINT64_MAX, ms_a_byte_};
  uint64_t memory = *available;
  for (const auto& [layer, stage] : held_) memory += facts_.demand.layers[layer].weights;
  return {memory, ms_a_byte_};
}

uint64_t ModelLayers::hash(int layer) {
  if (const auto known = hashes_.find(layer); known != hashes_.end()) return known->second;
  const Graph graph = graph_of(*model_.parts().architecture, layer);
  uint64_t hash = 0;
  for (const Rope& rope : graph.ropes()) hash = hash_items(rope.frequencies, hash);
  std::string chunk(1 << 20, '\0');
  for (const auto& [tensor, share] : graph.tensors()) {
    if (share == 0) continue;
    hash = hash_items(std::vector{tensor.factor}, hash);
    for (uint64_t done = 0; done < tensor.bytes(); done += chunk.size()) {
      const std::span part(chunk.data(), std::min<uint64_t>(chunk.size(), tensor.bytes() - done));
      tensor.file->read(tensor.offset + done, std::as_writable_bytes(part));
      hash = hash_bytes({part.data(), part.size()}, hash);
    }
  }
  return hashes_[layer] = hash;
}

std::unique_ptr<LocalStage> ModelLayers::load(int first, int end, const Taps& taps, int context,
                                              const Progress& progress) {
  const Architecture& architecture = *model_.parts().architecture;
  if (!taps.empty() && facts_.width != architecture.shape().width)
    fail(ErrorKind::unsupported, "a block drafter cannot follow a model with per-layer embeddings across stages");
  const Graph graph = architecture.layers(first, end, taps, context);
  std::erase_if(held_, [&](const auto& entry) { return entry.first < first || entry.first >= end; });
  for (int layer = first; layer < end; ++layer) {
    if (held_.contains(layer)) continue;
    held_.emplace(layer, backend_.compile(graph_of(architecture, layer)));
    progress(facts_.demand.sum(first, layer + 1).weights, facts_.demand.sum(first, end).weights);
  }
  return backend_.compile_local(graph);
}

}  // namespace hunch
