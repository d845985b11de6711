// Replaces MinGW's fmaf, which rounds more than once, against the numerical contract (docs/exactness.md).

#include <bit>
#include <cmath>
#include <cstdint>

// In a double the product is exact. An inexact sum is moved to its odd neighbour, which is never a float or halfway
// between two, and so rounds as the exact sum would.
extern "C" float fmaf(float a, float b, float c) {
  const double product = double{a} * b;
  const double sum = product + c;
  const double added = sum - product;
  const double lost = (product - (sum - added)) + (c - added);
  auto bits = std::bit_cast<uint64_t>(sum);
  if (std::isfinite(sum) && lost != 0 && bits % 2 == 0) bits += (lost > 0) == (sum > 0) ? 1 : -1;
  return static_cast<float>(std::bit_cast<double>(bits));
}
