#pragma once

#include <array>
#include <map>
#include <memory>
#include <span>
#include <string>

#include "backends/ggml/host_ops.h"
#include "backends/ggml/key_cache.h"
#include "backends/ggml/program.h"
#include "backends/ggml/state_cache.h"
#include "backends/ggml/weights.h"

namespace hunch::ggml {

// The outputs that a shortlist adds.
inline constexpr const char* kBestTokens = "best tokens";
inline constexpr const char* kBestLogits = "best logits";

// All that a stage keeps on its device, and beside it.
struct Storage {
  Storage(Processors& processors, Host& host, WeightIndex& index, const Graph& graph);

  const KeyCache& keys_for(const CacheShape& shape) const { return shape.window > 0 ? sliding : full; }
  size_t generation() const { return full.pool().generation() + sliding.pool().generation() + states.generation(); }

  StageWeights weights;
  std::vector<std::array<ggml_tensor*, 2>> rope_divisors;  // by rope: the usual ones, and any for long texts
  std::map<int, std::array<ggml_tensor*, 2>>
      hadamards;  // for a Q4_0 cache, by head width: the rotation and its inverse
  KeyCache full;
  KeyCache sliding;
  StateCache states;
  HostOps host_ops;
};

// Makes room for the rows, and describes the pass to the device.
Feeds prepare_pass(const Graph& graph, Storage& storage, std::span<const Placement> rows, Values input);

// As BackendType::missing_op. Options that only the families with such ops use are not lowered either.
std::string_view missing_op(const Graph& graph);

// Translates the graph for passes that are shaped like this one.
std::unique_ptr<Program> lower(const Graph& graph, Storage& storage, Processors& processors, const Feeds& feeds);

}  // namespace hunch::ggml
