#include "models/encoder.h"

#include "gguf/embedding_keys.h"

namespace hunch {

std::optional<Pooling> read_pooling(Keys& keys, Pooling::Kind ranks_by) {
  using enum gguf::embedding_keys::PoolingType;
  constexpr int kUnspecified = -1;
  const int stated = std::max(keys.integer("pooling_type", kUnspecified, static_cast<int>(rank), 0), 0);
  switch (static_cast<gguf::embedding_keys::PoolingType>(stated)) {
    case none:
      break;
    case mean:
      return Pooling{Pooling::Kind::mean};
    case cls:
      return Pooling{Pooling::Kind::first};
    case last:
      return Pooling{Pooling::Kind::last};
    case rank:
      return Pooling{.kind = ranks_by, .ranks = true};
  }
  return std::nullopt;
}

Value layer_norm(Graph& g, const Weights& w, Value x, std::string_view name, float epsilon) {
  return g.layer_norm(x, w[name], w.optional(name, ".bias"), epsilon);
}

Value biased_linear(Graph& g, const Weights& w, Value x, std::string_view name) {
  return g.linear(x, w[name], w.optional(name, ".bias"));
}

}  // namespace hunch
