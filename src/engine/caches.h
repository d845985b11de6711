#pragma once

#include <algorithm>
#include <span>

#include "base/arithmetic.h"
#include "speculate/speculator.h"

namespace hunch {

// All that is held for each sequence, by the target and by the drafters, handled as one.
class Caches {
 public:
  Caches(Stage& target, Speculator& speculator) : target_(target), speculator_(speculator), page_(target.cache_use()) {}

  void fork(SequenceId from, SequenceId to, int length) {
    target_.fork(from, to, length);
    speculator_.fork(from, to, length);
  }
  void release(SequenceId sequence) {
    target_.release(sequence);
    speculator_.release(sequence);
  }

  bool drop_idle_table() { return speculator_.drop_idle_table(); }

  size_t drafter_bytes(SequenceId sequence) const { return speculator_.bytes(std::span(&sequence, 1)); }
  size_t bytes(Selection sequences = {}) const {
    return target_.cache_use(sequences).bytes + speculator_.bytes(sequences);
  }
  // The most that a sequence takes on for more positions: their pages, one that it has to copy, and one for drafts.
  size_t growth(int positions) const { return (ceil_div(positions, page_.page_positions) + 2) * page_.page_bytes; }
  // The fewest positions, at the end of a sequence, that may hold this many bytes.
  size_t positions_for(size_t bytes) const {
    return ceil_div(bytes, std::max<size_t>(page_.page_bytes, 1)) * page_.page_positions;
  }

 private:
  Stage& target_;
  Speculator& speculator_;
  CacheUse page_;
};

}  // namespace hunch
