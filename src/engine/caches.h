#pragma once

#include <algorithm>
#include <span>
#include <string>

#include "base/arithmetic.h"
#include "graph/language_model.h"
#include "speculate/speculator.h"

namespace hunch {

// Texts that start alike share their KV cache only within one scope.
struct CacheScope {
  std::string tenant;
  bool is_long = false;  // as Segment::is_long, which changes every key

  bool operator==(const CacheScope&) const = default;
};

// The target's KV cache and the drafters' state of each sequence, which are forked, released and counted together.
class Caches {
 public:
  Caches(const LanguageModel& target, Speculator& speculator)
      : layers_(target.layers), speculator_(speculator), rewinds_(target.rewinds) {}

  // Whether a sequence can be forked at any length. With sliding or recurrent layers, it can be forked only whole.
  bool rewinds() const { return rewinds_; }

  void fork(SequenceId from, SequenceId to, int length) {
    layers_->fork(from, to, length);
    speculator_.fork(from, to, length);
  }
  // For a sequence that the drafters hold nothing of.
  void truncate(SequenceId sequence, int length) { layers_->truncate(sequence, length); }
  void release(SequenceId sequence) {
    layers_->release(sequence);
    speculator_.release(sequence);
  }

  size_t new_table_bytes(std::string_view tenant) const { return speculator_.new_table_bytes(tenant); }
  bool drop_idle_table() { return speculator_.drop_table(/*only_idle=*/true); }
  bool drop_any_table() { return drop_idle_table() || speculator_.drop_table(/*only_idle=*/false); }

  size_t drafter_bytes(SequenceId sequence) const { return speculator_.bytes(std::span(&sequence, 1)); }
  size_t drafter_growth(SequenceId sequence, size_t positions) const {
    return speculator_.growth(sequence, static_cast<int>(positions));
  }
  size_t bytes(Selection sequences = {}) const {
    return layers_->cache_use(sequences).bytes + speculator_.bytes(sequences);
  }
  // The most memory that a sequence needs for so many more positions: their pages, one shared page that it has to copy,
  // one page for drafts, and a copy of its recurrent state.
  size_t growth(int positions) const {
    const CacheUse page = layers_->cache_use();
    return page.bytes_for(ceil_div(positions, page.page_positions) + 2);
  }
  // The fewest positions, at the end of a sequence, that may hold this many bytes.
  size_t positions_for(size_t bytes) const {
    const CacheUse page = layers_->cache_use();
    return ceil_div(bytes, std::max<size_t>(page.page_bytes, 1)) * page.page_positions;
  }
  // A checkpoint holds its own copy of the sliding and recurrent layers. This many positions of the other layers take
  // as much memory.
  int checkpoint_positions() const {
    constexpr size_t kMost = 1 << 14;  // for a model with no other cache
    return static_cast<int>(std::min(positions_for(layers_->cache_use().fixed_bytes()), kMost));
  }
  // The most that `bytes` may be, given this machine's budget and the memory of the others.
  size_t limit(size_t budget) const {
    const size_t target = layers_->cache_use().limit;
    return target < budget ? std::min(budget, target + speculator_.bytes({})) : budget;
  }

 private:
  const std::unique_ptr<Stage>& layers_;  // the target's, which may be replaced while no sequence is cached
  Speculator& speculator_;
  bool rewinds_;
};

}  // namespace hunch
