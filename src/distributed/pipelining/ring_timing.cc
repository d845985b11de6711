#include "distributed/pipelining/ring_timing.h"

#include <algorithm>

namespace hunch {

void RingTiming::observe(const Trip& trip, double own, double head) {
  constexpr int kMemory = 8;  // the first so many trips are averaged equally, and later ones by a moving mean
  const double work = trip.work + head;
  if (work <= 0) return;
  trips_ = std::min(trips_ + 1, kMemory);
  const auto learn = [&](double& mean, double value) { mean += (value - mean) / trips_; };
  learn(own_share_, std::min((own + head) / work, 1.0));
  learn(slowest_share_, std::max({trip.slowest, own + head, 0.01 * work}) / work);
  learn(delay_, std::max(trip.delay, 0.0));
}

void RingTiming::observe_load(int rows, double delay) {
  constexpr int kMemory = 32;  // several epochs, so that one lost packet counts for little
  constexpr double kLoneStep = 1.0 / 8;
  // A row that travels alone shows the empty links' delay, with their jitter. Any other pass only bounds it.
  if (loads_ == 0) empty_delay_ = delay;
  empty_delay_ = rows == 1 ? empty_delay_ + kLoneStep * (delay - empty_delay_) : std::min(empty_delay_, delay);
  loads_ = std::min(loads_ + 1, kMemory);
  mean_delay_ += (delay - mean_delay_) / loads_;
  mean_rows_ += (rows - mean_rows_) / loads_;
}

// A queue grows faster than its load. Taken as a square, one more row adds twice what the mean row beside the first
// has.
double RingTiming::row_delay() const {
  constexpr double kPriorRows = 0.25;  // takes the result to 0 while rows travel alone, so that more are tried again
  return 2 * std::max(mean_delay_ - empty_delay_, 0.0) / (mean_rows_ - 1 + kPriorRows);
}

}  // namespace hunch
