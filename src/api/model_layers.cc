#include "api/model_layers.h"

#include "api/demand.h"
#include "api/model_parts.h"
#include "api/speculator_choice.h"
#include "base/hash.h"
#include "base/system.h"

namespace hunch {
namespace {

constexpr int kWindowRows = 8;
constexpr uint64_t kTimedBytes = 48 << 20;  // past most caches, and within what a stage may use beyond its share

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

}  // namespace

ModelLayers::ModelLayers(Model model, const EngineOptions& options)
    : model_(std::move(model)),
      choice_(options),
      budget_(options.memory_budget),
      device_options_(options.device),
      device_(chosen_device(options.device)),
      backend_(device_ ? choice_.open(*device_, options.device.ram_expert_layers.value_or(0), options.device)
                       : choice_.open_cpu()),
      facts_{.name = std::string(model_.parts().file.metadata().string("general.name").value_or("")),
             .hash = hash_of_header(model_.parts().file),
             .width = model_.parts().architecture->shape().carried,
             .cache_types = choice_.cache_types,
             .demand = demand_of(model_, draft_models_in_use(model_, options), choice_, context_of(model_, options)),
             .taps = draft_models_in_use(model_, options).taps(model_),
             .context = options.context},
      ms_a_byte_(measure_speed()) {
  if (device_ && device_options_.log) device_options_.log(describe_placement(*device_, "this machine's layers"));
}

double ModelLayers::measure_speed() {
  const int end = facts_.layers();
  int first = facts_.demand.last_cut;
  while (first > 1 && facts_.demand.sum(first - 1, end).weights <= kTimedBytes) --first;
  const std::unique_ptr<Stage> stage = backend_->compile(model_.parts().architecture->layers(first, end));
  return ring::time_pass(*stage, facts_.width, kWindowRows) /
         static_cast<double>(facts_.demand.sum(first, end).weights);
}

ring::Machine ModelLayers::machine() { return {memory(), ms_a_byte_, !device_}; }

uint64_t ModelLayers::memory() const {
  if (device_ && device_options_.memory) return *device_options_.memory;
  if (!device_ && budget_) return *budget_;
  const std::optional<uint64_t> available = device_ ? device_->free_bytes : os::available_memory();
  if (!available || !choice_.checks_memory) return UINT64_MAX;
  if (device_) return *available;  // as it was before anything was loaded
  uint64_t memory = *available;
  for (const auto& [layer, stage] : held_) memory += facts_.demand.layers[layer].weights;
  return memory;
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
    held_.emplace(layer, backend_->compile(graph_of(architecture, layer)));
    progress(facts_.demand.sum(first, layer + 1).weights, facts_.demand.sum(first, end).weights);
  }
  return backend_->compile_local(graph);
}

}  // namespace hunch
