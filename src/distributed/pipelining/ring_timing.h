#pragma once

#include "graph/stage.h"

namespace hunch {

// Predicts how long a pass takes on a ring from its `work`: the milliseconds of computing on all machines together. It
// learns from the passes that run anyway.
class RingTiming {
 public:
  explicit RingTiming(int machines) : slowest_share_(1.0 / machines), own_share_(slowest_share_) {}

  // `own` is the coordinator's part of the trip's work, and `head` is what it then spent on the output head.
  void observe(const Trip& trip, double own, double head);
  // A decoding pass took `delay` on the links. When it was sent, so many `rows` were in flight, its own included.
  void observe_load(int rows, double delay);

  // The time on the links, once around the ring.
  double delay() const { return delay_; }
  // The same while the links are nearly empty.
  double empty_delay() const { return loads_ > 0 ? empty_delay_ : delay_; }
  // What one more row in flight adds to that: little, unless bandwidth or TCP's congestion window holds rows up.
  double row_delay() const;
  // From the start of a pass to its logits.
  double latency(double work) const { return work + delay_; }
  // The slowest machine's part of the work, which is the least time between two passes.
  double interval(double work) const { return work * slowest_share_; }
  // The coordinator's part of the work.
  double own(double work) const { return work * own_share_; }
  // How many such passes in flight keep the slowest machine busy.
  double passes_to_fill(double work) const { return latency(work) / interval(work); }

 private:
  double slowest_share_;
  double own_share_;
  double delay_ = 0;
  int trips_ = 0;
  // Of the passes that `observe_load` has seen.
  double empty_delay_ = 0;
  double mean_delay_ = 0;
  double mean_rows_ = 1;
  int loads_ = 0;
};

}  // namespace hunch
