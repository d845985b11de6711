// The linker gets these before MinGW's, whose fesetenv leaves the mode of SSE and AVX as it is, and whose pow rounds
// after each of many products.

#include <xmmintrin.h>

#include <cfenv>
#include <cmath>

extern "C" int fegetenv(fenv_t* envp) {
  *envp = {.__mxcsr = _mm_getcsr()};
  asm volatile("fnstcw %0" : "=m"(envp->__control_word));
  return 0;
}

extern "C" int fesetenv(const fenv_t* mode) {
  // Rounding to the nearest, with subnormals, without traps, and with all digits of a long double.
  static constexpr fenv_t kDefault{.__control_word = 0x37f, .__mxcsr = 0x1f80};
  if (mode == FE_DFL_ENV) mode = &kDefault;
  asm volatile("fldcw %0" : : "m"(mode->__control_word) : "memory");
  _mm_setcsr(mode->__mxcsr);
  return 0;
}

// Chat templates can print a power. With more bits on the way, it is nearly always the nearest double, as glibc's.
extern "C" double pow(double _X, double _Y) {
  if (constexpr double kFewProducts = 1024; std::abs(_Y) <= kFewProducts && _Y == std::floor(_Y)) {
    __float128 product = 1, square = _X;
    for (auto bits = static_cast<int>(std::abs(_Y)); bits > 0; bits /= 2, square *= square) {
      if (bits % 2 == 1) product *= square;
    }
    return static_cast<double>(_Y < 0 ? 1 / product : product);
  }
  fenv_t mode;
  fegetenv(&mode);
  fesetenv(FE_DFL_ENV);
  const volatile auto power = static_cast<double>(powl(_X, _Y));
  fesetenv(&mode);
  return power;
}
