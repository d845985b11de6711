#include "base/os/affinity.h"

#include <sched.h>

namespace hunch::os {

#ifdef __linux__
AffinityGuard::AffinityGuard() : mask_(8192 / 8 / sizeof mask_[0]) {  // Linux has at most 8,192 processors.
  if (sched_getaffinity(0, mask_.size() * sizeof mask_[0], reinterpret_cast<cpu_set_t*>(mask_.data())) != 0)
    mask_.clear();
}

AffinityGuard::~AffinityGuard() {
  if (!mask_.empty()) sched_setaffinity(0, mask_.size() * sizeof mask_[0], reinterpret_cast<cpu_set_t*>(mask_.data()));
}
#else
AffinityGuard::AffinityGuard() = default;
AffinityGuard::~AffinityGuard() = default;
#endif

}  // namespace hunch::os
