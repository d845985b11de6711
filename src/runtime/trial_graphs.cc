#include "runtime/trial_graphs.h"

#include <algorithm>

#include "base/overloaded.h"
#include "runtime/backend_choice.h"

namespace hunch {
namespace {

// More than a desktop CPU's caches hold, and enough that starting a pass is a small part of a GPU's time.
constexpr uint64_t kTrialBytes = 256 << 20;
constexpr int kMostTrialLayers = 32;
constexpr size_t kMostCheckedLayers = 6;  // the longest period in which kinds of layers take turns

void keep_used_experts(op::Experts& experts) {
  const auto shorten = [&](std::optional<gguf::Tensor>& numbers) {
    if (numbers) numbers->shape = {experts.used};
  };
  for (ExpertStack* stack : {&experts.gate, experts.up ? &*experts.up : nullptr, &experts.down}) {
    if (stack == nullptr) continue;
    stack->weights.shape[2] = experts.used;
    if (stack->biases) stack->biases = stack->biases->slice(0, experts.used);
    shorten(stack->factors);
  }
  shorten(experts.routing.biases);
  experts.routing.groups = experts.routing.groups_used = 1;
}

// Records the graph again, with fewer experts. It knows the ops of the layers that devices run, and leaves a graph with
// any other as it is.
Graph with_used_experts_alone(const Graph& source) {
  Graph g;
  std::vector<Value> copies(source.shapes().size());
  bool is_known = true;
  for (const Op& op : source.ops()) {
    std::vector<Value> x;
    x.reserve(op.operands.size());
    for (const Value operand : op.operands) x.push_back(copies[operand.id]);
    const int width = op.result.id >= 0 ? source.shape(op.result).width : 0;
    Value y;
    std::visit(Overloaded{[&](const op::Input& o) { y = g.input(o.name, width); },
                          [&](const op::Output& o) { g.output(o.name, x[0]); },
                          [&](const op::Embed& o) { y = g.embed(o.table, o.scale, o.takes_given); },
                          [&](const op::RmsNorm& o) { y = g.head_norm(x[0], o.gain, o.width, o.epsilon); },
                          [&](const op::Linear& o) {
                            y = width < o.weight.rows() ? g.linear_part(x[0], o.weight, width)
                                                        : g.linear(x[0], o.weight, o.bias);
                          },
                          [&](const op::Rotate& o) { y = g.rope(x[0], source.ropes()[o.rope]); },
                          [&](const op::KvWrite& o) {
                            const CacheShape& cache = source.caches()[o.cache.id];
                            g.kv_write(x[0], x[1], cache.heads, cache.window);
                          },
                          [&](const op::Attention& o) { y = g.attention(x[0], o.cache, o.heads, o.reach, o.scoring); },
                          [&](const op::DeltaNet& o) { y = g.delta_net(x[0], x[1], x[2], o); },
                          [&](const op::GatedFfn& o) { y = g.gated_ffn(x[0], o.gate, o.up, o.down, o.activation); },
                          [&](const op::Experts& o) {
                            op::Experts fewer = o;
                            keep_used_experts(fewer);
                            y = g.experts(x[0], g.columns(x[1], {0, o.used}), std::move(fewer));
                          },
                          [&](const op::Gate& o) { y = g.gate(x[0], x[1], o.activation); },
                          [&](const op::SoftCap& o) { y = g.soft_cap(x[0], o.limit); },
                          [&](const op::Columns& o) { y = g.columns(x[0], o, width / o.width); },
                          [&](const op::Add&) { y = g.add(x[0], x[1]); },
                          [&](const op::Scale& o) { y = g.scale(x[0], o.factor); },
                          [&](const op::SelectRows&) { y = g.select_rows(x[0]); },
                          [&](const op::MergeRows&) { y = g.merge_rows(x[0], x[1]); },
                          [&](const op::Concat& o) { y = g.concat(x, o.runs); },
                          [&](const auto&) { is_known = false; }},
               op.kind);
    if (!is_known) return source;
    if (op.result.id >= 0) copies[op.result.id] = y;
  }
  return g;
}

// With its KV cache, since a stage's model comes from the network, and may claim caches of any size.
uint64_t bytes_in_trial(const Graph& graph) {
  uint64_t bytes = BackendChoice({.threads = 1}).cache_bytes(graph, kTrialBatch + 1 + kLargeTrialBatch);
  for (const TensorUse& use : graph.tensors()) bytes += use.tensor.bytes();
  return bytes;
}

}  // namespace

std::optional<TrialGraphs> trial_graphs(const Architecture& architecture, int first, int end, uint64_t room) {
  const ModelShape shape = architecture.shape();
  end = std::min(end, shape.layers);
  // Where others are left: not the many layers that share caches, nor the first, which comes with the embedding table.
  if (shape.last_cut + 1 < end && shape.last_cut > std::max(first, 1)) end = shape.last_cut;
  int start = std::min(end, shape.last_cut + 1);
  if (first == 0 && start > 1) first = 1;

  TrialGraphs graphs;
  uint64_t bytes = 0;
  for (int count = 0; start > first && count < kMostTrialLayers; ++count, --start) {
    Graph layer = with_used_experts_alone(graph_of(architecture, start - 1));
    bytes += bytes_in_trial(layer);
    // A second layer is worth more memory, since in a hybrid it is of the other kind.
    const uint64_t most = count == 0 ? room : std::min(room / 2, count == 1 ? 2 * kTrialBytes : kTrialBytes);
    if (bytes > most) break;
    if (graphs.checked.size() < kMostCheckedLayers) graphs.checked.push_back(std::move(layer));
  }
  if (graphs.checked.empty()) return std::nullopt;
  graphs.timed = with_used_experts_alone(architecture.layers(start, end));
  return graphs;
}

}  // namespace hunch
