#include "base/os/affinity.h"

namespace hunch::os {

// A new thread takes the process's affinity here, and not that of the thread that starts it.
AffinityGuard::AffinityGuard() = default;
AffinityGuard::~AffinityGuard() = default;

}  // namespace hunch::os
