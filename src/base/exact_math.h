#pragma once

// Transcendental functions that give the same bits on every platform, which libm's do not. They use IEEE additions,
// multiplications and divisions alone, and are accurate to a few units in the last place. Changing one changes the
// output: see docs/exactness.md.
namespace hunch::exact {

inline constexpr double kPi = 3.14159265358979323846;

// Gives 0 below -708 and infinity above 709.
double exp(double x);
// For finite, normal x > 0.
double log(double x);
inline double pow(double base, double exponent) { return exp(exponent * log(base)); }

struct SinCos {
  double sin;
  double cos;
};
// Full accuracy for |x| < 2^26, which covers every rotation angle in a context of 2^24 tokens.
SinCos sincos(double x);

}  // namespace hunch::exact
