#include "runtime/demand.h"

#include "backends/cpu/stage_cache.h"
#include "runtime/model_parts.h"

namespace hunch {
namespace {

// Without the embedding tables.
uint64_t weight_bytes(const Graph& graph, const BackendChoice& choice) {
  uint64_t bytes = 0;
  for (const auto& [tensor, share] : graph.tensors()) bytes += share > 0 ? choice.bytes_of(tensor) : 0;
  return bytes;
}

}  // namespace

Graph graph_of(const Architecture& architecture, int layer) {
  const ModelShape shape = architecture.shape();
  return layer > shape.last_cut ? Graph()
                                : architecture.layers(layer, layer < shape.last_cut ? layer + 1 : shape.layers);
}

ring::Demand demand_of(const Model& model, const NeuralDrafter& draft, const BackendChoice& choice, int context) {
  const Architecture& architecture = *model.parts().architecture;
  const int layers = architecture.shape().layers;
  ring::Demand demand{.page_positions = cpu::kPagePositions, .last_cut = architecture.shape().last_cut};
  for (int layer = 0; layer < layers; ++layer) {
    const Graph graph = graph_of(architecture, layer);
    const CacheUse use = cpu::StageCache(graph, choice.cache_types).use();
    demand.layers.push_back({weight_bytes(graph, choice), use.page_bytes, use.fixed_bytes()});
  }
  const MemoryNeeds alone = choice.memory_for(model, {}, context);
  const MemoryNeeds all = choice.memory_for(model, draft, context);
  demand.working = alone.working;
  demand.coordinator_holds = alone.weights - demand.sum(0, layers).weights + all.total() - alone.total();
  demand.head_reads = weight_bytes(architecture.head(), choice);
  // A window takes several passes, but nearly all of them run while the coordinator would wait anyway.
  demand.drafter_reads = static_cast<uint64_t>(draft.bytes_a_step() / 2);
  return demand;
}

}  // namespace hunch
