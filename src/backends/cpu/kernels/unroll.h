#pragma once

// Tiles keep their sums in registers only if the loops over tokens and vectors unroll fully and helpers inline. Under
// AddressSanitizer or emulation that multiplies the build time and checks nothing more.
#if defined(__SANITIZE_ADDRESS__) || defined(HUNCH_SLOW_KERNELS)
#define HUNCH_UNROLL
#define HUNCH_INLINE inline
#else
#define HUNCH_UNROLL _Pragma("GCC unroll 32")
#define HUNCH_INLINE inline __attribute__((always_inline))
#endif

// Hides a pointer's value from the compiler. Otherwise it moves the accumulators that the pointer reaches into
// registers, finds too few, and copies them through the stack.
#define HUNCH_KEEP_IN_MEMORY(pointer) asm volatile("" : "+r"(pointer))
