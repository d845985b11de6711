#include "base/exact_math.h"

#include <array>
#include <bit>
#include <cstdint>
#include <limits>

namespace hunch::exact {
namespace {

// Adding this rounds a double to an integer, which then sits in the low bits of the sum.
constexpr double kRounder = 0x1.8p52;

// ln 2 and pi/2 in parts. The leading parts are short, so their products with an integer are exact.
constexpr double kLn2High = 0x1.62e42feep-1;
constexpr double kLn2Low = 0x1.a39ef35793c76p-33;
constexpr std::array<double, 3> kHalfPi = {0x1.921fb5p0, 0x1.110b46p-26, 0x1.1a62633145c07p-54};

constexpr auto kInverseFactorials = [] {
  std::array<double, 18> table{};
  double factorial = 1;
  for (int n = 0; n < static_cast<int>(table.size()); ++n) {
    table[n] = 1 / factorial;
    factorial *= n + 1;
  }
  return table;
}();

// The sum of x^i / (first + i * step)! up to `last`, by Horner's rule.
double taylor(double x, int first, int last, int step) {
  double sum = kInverseFactorials[last];
  for (int n = last - step; n >= first; n -= step) sum = sum * x + kInverseFactorials[n];
  return sum;
}

}  // namespace

double exp(double x) {
  if (x < -708) return 0;
  if (x > 709) return std::numeric_limits<double>::infinity();
  const double rounded = x * 0x1.71547652b82fep0 + kRounder;
  const double n = rounded - kRounder;
  const double r = (x - n * kLn2High) - n * kLn2Low;
  return taylor(r, 0, 13, 1) * std::bit_cast<double>((std::bit_cast<uint64_t>(rounded) + 1023) << 52);
}

double log(double x) {
  const auto bits = std::bit_cast<uint64_t>(x);
  int exponent = static_cast<int>(bits >> 52) - 1023;
  auto mantissa = std::bit_cast<double>((bits & ((uint64_t{1} << 52) - 1)) | (uint64_t{1023} << 52));
  if (mantissa > 0x1.6a09e667f3bcdp0) {  // centre the range on 1, at the square root of 2
    mantissa *= 0.5;
    ++exponent;
  }
  // log m = 2 atanh s
  const double s = (mantissa - 1) / (mantissa + 1);
  double series = 0;
  for (int n = 21; n >= 1; n -= 2) series = series * (s * s) + 1.0 / n;
  return exponent * kLn2High + (2 * s * series + exponent * kLn2Low);
}

SinCos sincos(double x) {
  const double rounded = x * (2 / kPi) + kRounder;
  const double quarter_turns = rounded - kRounder;
  double r = x;
  for (const double part : kHalfPi) r -= quarter_turns * part;
  const double sin = r * taylor(-r * r, 1, 17, 2);
  const double cos = taylor(-r * r, 0, 16, 2);
  switch (std::bit_cast<uint64_t>(rounded) & 3) {
    case 0:
      return {sin, cos};
    case 1:
      return {cos, -sin};
    case 2:
      return {-sin, -cos};
    default:
      return {-cos, sin};
  }
}

}  // namespace hunch::exact
