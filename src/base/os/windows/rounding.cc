// A reply's bits depend on std::fma rounding once. MinGW's rounds several times, so the linker gets this one first.

#include <bit>
#include <cmath>
#include <cstdint>

// The product is exact in a double. Rounding the sum to an odd last bit keeps what the rounding to a float must know.
extern "C" float fmaf(float a, float b, float c) {
  const double product = static_cast<double>(a) * b;
  const double sum = product + c;
  const double part_of_c = sum - product;
  const double lost = (product - (sum - part_of_c)) + (c - part_of_c);
  auto bits = std::bit_cast<uint64_t>(sum);
  if (std::isfinite(sum) && lost != 0 && bits % 2 == 0) bits += (lost > 0) == (sum > 0) ? 1 : -1;
  return static_cast<float>(std::bit_cast<double>(bits));
}
