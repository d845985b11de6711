#pragma once

#include <csetjmp>

namespace hunch::os {

// Whether `calls` ends without a long jump to `target`. Such a jump runs no destructors, so `calls` may own nothing.
template <class Calls>
bool runs_without_jump(std::jmp_buf& target, const Calls& calls) {
#ifdef _WIN32
  if (_setjmp(target, nullptr) != 0) return false;  // With a frame, the jump would unwind, which GCC's may not survive.
#else
  if (setjmp(target) != 0) return false;
#endif
  calls();
  return true;
}

}  // namespace hunch::os
