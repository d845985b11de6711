#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "backends/cpu/expert_cache.h"
#include "backends/cpu/step.h"
#include "backends/cpu/weight_store.h"
#include "base/stopwatch.h"

namespace hunch::cpu {

// Brings the experts that a pass needs in one layer into the cache. They are used in batches, so that the disk reads
// the next while one is computed, and so that a layer's experts need not fit at once. Each is read at most once.
class ExpertPager {
 public:
  // A run of `order()`: some that were cached, and then some that are read.
  struct Batch {
    int first;
    int first_miss;
    int end;
  };

  // `op` is one of the graph's.
  ExpertPager(const Graph& graph, const Op& op, ExpertCache& cache, WeightStore& weights);

  const std::vector<PagedExpert>& experts() const { return layer_->experts; }
  // For one thread's scratch in `read_ahead`.
  size_t prepare(const Pass& pass, int rows);

  // Starts the reads for a pass's routes. `counts` has the number of each expert's routes.
  void plan(std::span<const scalar::Route> routes, std::span<const int> counts);
  std::span<const int> order() const { return order_; }
  std::span<const Batch> batches() const { return batches_; }

  // Finds slots for the batch's misses, once the batch before it is computed. Returns how often to call `pack_next`.
  int open(int batch);
  // Waits for one more slice of the open batch, and packs it. For several threads at once.
  void pack_next();
  // After the last batch is computed.
  void close();

  // Guesses the next layer's experts from this layer's input, which is much like its own, and has those read that are
  // missing. On one thread, while the first batch is open.
  void read_ahead(const Pass& pass, Value input, std::byte* scratch);

 private:
  // What chooses the experts of the next layer that has any.
  struct NextLayer {
    std::shared_ptr<ExpertLayer> layer;
    const PackedMatrix* weights;
    std::vector<float> biases;
    scalar::Router router;
    int used;
  };

  void judge_guesses(std::span<const int> counts);
  std::span<const int> misses_of(const Batch& batch) const;

  ExpertCache& cache_;
  std::shared_ptr<ExpertLayer> layer_;
  int used_;
  std::optional<NextLayer> next_;

  std::vector<int> order_;
  std::vector<Batch> batches_;
  std::optional<Batch> open_;
  int slices_ = 0;  // of its misses
  std::atomic<int> started_ = 0;
  std::atomic<int> packed_ = 0;
  Stopwatch waiting_;

  int guessed_rows_ = 0;
  ScratchLayout::Array<std::byte> staged_;
  ScratchLayout::Array<float> tile_;
  ScratchLayout::Array<float> scores_;
};

}  // namespace hunch::cpu
