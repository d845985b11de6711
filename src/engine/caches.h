#pragma once

#include <algorithm>
#include <span>

#include "base/arithmetic.h"
#include "graph/language_model.h"
#include "speculate/speculator.h"

namespace hunch {

// All that is held for each sequence, by the target and by the drafters, handled as one.
class Caches {
 public:
  Caches(const LanguageModel& target, Speculator& speculator)
      : target_(*target.layers), speculator_(speculator), rewinds_(target.rewinds) {}

  // Otherwise a sequence can be forked only whole.
  bool rewinds() const { return rewinds_; }

  void fork(SequenceId from, SequenceId to, int length) {
    target_.fork(from, to, length);
    speculator_.fork(from, to, length);
  }
  void release(SequenceId sequence) {
    target_.release(sequence);
    speculator_.release(sequence);
  }

  size_t new_table_bytes(std::string_view tenant) const { return speculator_.new_table_bytes(tenant); }
  bool drop_idle_table() { return speculator_.drop_table(/*only_idle=*/true); }
  bool drop_any_table() { return drop_idle_table() || speculator_.drop_table(/*only_idle=*/false); }

  size_t drafter_bytes(SequenceId sequence) const { return speculator_.bytes(std::span(&sequence, 1)); }
  size_t bytes(Selection sequences = {}) const {
    return target_.cache_use(sequences).bytes + speculator_.bytes(sequences);
  }
  // The most that a sequence takes on for more positions: their pages, one that it has to copy, one for drafts, and a
  // copy of its recurrent state.
  size_t growth(int positions) const {
    const CacheUse page = target_.cache_use();
    return page.bytes_for(ceil_div(positions, page.page_positions) + 2);
  }
  // The fewest positions, at the end of a sequence, that may hold this many bytes.
  size_t positions_for(size_t bytes) const {
    const CacheUse page = target_.cache_use();
    return ceil_div(bytes, std::max<size_t>(page.page_bytes, 1)) * page.page_positions;
  }
  // The positions whose pages take as much memory as a checkpoint's own window or state.
  int checkpoint_positions() const {
    constexpr size_t kMost = 1 << 14;  // for a model with no other cache
    return static_cast<int>(std::min(positions_for(target_.cache_use().fixed_bytes()), kMost));
  }
  // The most that `bytes` may be, given this machine's budget and the memory of the others.
  size_t limit(size_t budget) const {
    const size_t target = target_.cache_use().limit;
    return target < budget ? std::min(budget, target + speculator_.bytes({})) : budget;
  }

 private:
  Stage& target_;
  Speculator& speculator_;
  bool rewinds_;
};

}  // namespace hunch
