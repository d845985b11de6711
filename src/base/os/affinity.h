#pragma once

#include <vector>

namespace hunch::os {

// While it lasts, the calling thread may be bound to other processors. At its end the thread gets back those it had.
// With OMP_PROC_BIND or OMP_PLACES set, libgomp binds the thread that loads it to one core, and new threads inherit
// that.
class AffinityGuard {
 public:
  AffinityGuard();
  AffinityGuard(const AffinityGuard&) = delete;
  AffinityGuard& operator=(const AffinityGuard&) = delete;
  ~AffinityGuard();

 private:
  std::vector<unsigned long> mask_;  // empty if it is unknown
};

}  // namespace hunch::os
