#pragma once

namespace hunch::cpu {

// Tells the core that this thread is only waiting.
inline void spin_pause() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace hunch::cpu
