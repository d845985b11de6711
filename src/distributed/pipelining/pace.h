#pragma once

#include "graph/stage.h"

namespace hunch {

// How the work of a pass, in milliseconds on all machines together, turns into time on a ring. It is learned from the
// passes that run anyway. On one machine, every time equals the work.
class Pace {
 public:
  explicit Pace(int machines) : slowest_share_(1.0 / machines), own_share_(slowest_share_) {}

  // `own` is the coordinator's part of the trip's work, and `head` is what it then spent on the answer.
  void observe(const Trip& trip, double own, double head);

  double delay() const { return delay_; }
  // From the start of a pass to its logits.
  double latency(double work) const { return work + delay_; }
  // Between passes that follow each other as closely as they can.
  double slot(double work) const { return work * slowest_share_; }
  double own(double work) const { return work * own_share_; }
  // How many such passes keep the slowest machine busy.
  double lanes(double work) const { return latency(work) / slot(work); }

 private:
  double slowest_share_;
  double own_share_;
  double delay_ = 0;
  int trips_ = 0;
};

}  // namespace hunch
