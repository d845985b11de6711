#pragma once

#include <map>
#include <optional>
#include <string_view>

#include "graph/graph.h"
#include "models/weights.h"

namespace hunch {

struct HeadShape {
  int heads;
  int kv_heads;
  int width;  // of each
};

struct Qkv {
  Value q;
  Value k;
  Value v;
};

// What the layers of one graph share.
struct Recording {
  Graph graph;
  Rope rope;
  std::map<int, Cache> caches;  // by the layer that writes them
  std::optional<Value> inputs;  // of single layers, side by side
  std::vector<Value> lent;      // the latest layer's, as Backbone describes them
};

// Records the usual parts of one layer, and finds their tensors by name.
class Layer {
 public:
  Layer(Recording& recording, const gguf::Reader& file, int number, float epsilon, bool selects)
      : g(recording.graph), shared(recording), w(file, number), index(number), epsilon_(epsilon), selects_(selects) {}

  // In the model's last layer, only the rows that want output go on once the cache is written.
  Value narrow(Value x) const { return selects_ ? g.select_rows(x) : x; }

  Value norm(Value x, std::string_view name) const { return g.rms_norm(x, w[name], epsilon_); }
  Value head_norm(Value x, std::string_view name, int width) const { return g.head_norm(x, w[name], width, epsilon_); }
  // With its bias, if the file has one.
  Value linear(Value x, std::string_view name) const { return g.linear(x, w[name], w.optional(name, ".bias")); }
  // By the single number of this name, if the file has it.
  Value scaled_by(Value x, std::string_view name) const;

  // The products with runs of one matrix's rows, which have these sizes, and with the rest.
  std::vector<Value> linear_parts(Value x, std::string_view name, const std::vector<int>& sizes) const;
  // From two matrices, or from one that has them both.
  std::pair<Value, Value> linear_pair(Value x, std::string_view first, std::string_view second, std::string_view joint,
                                      int first_size) const;
  // For a family with hyper-connections, which carries them beside its streams.
  Value token_ids() const;

  // From three matrices, or from one that has them all.
  Qkv project(Value x, const HeadShape& shape) const;
  Qkv with_head_norms(Qkv x, const HeadShape& shape) const;
  Qkv rotated(Qkv x, const Rope& rope) const { return {g.rope(x.q, rope), g.rope(x.k, rope), x.v}; }
  // Writes the cache and attends to it. The result is narrowed.
  Value attend(Qkv x, const HeadShape& shape, int window = 0, Scoring scoring = {}, bool sees_picture = false) const;

  // Caches a row for each block of positions, turned as its first.
  Cache write_pooled(Value rows, Rope rope, int block) const;

  // The gate may be the first half of the matrix ffn_up. With ReLU there is none, so each value is squared.
  Value ffn(Value x, Activation activation = Activation::silu, std::string_view suffix = "") const;
  op::Experts experts_of(int used, Activation activation, Routing routing = {}) const;
  Value experts(Value x, Value scores, int used, Activation activation = Activation::silu) const {
    return g.experts(x, scores, experts_of(used, activation));
  }
  // Qwen's, with a gate for all of it.
  Value gated_shared_expert(Value x) const;

  Graph& g;
  Recording& shared;
  const Weights w;
  const int index;

 private:
  float epsilon_;
  bool selects_;
};

}  // namespace hunch
