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

}  // namespace hunch
