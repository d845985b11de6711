// Prints a digest of fmaf's results: for random bits, for sums that cancel, and for sums close to a tie.

#include <bit>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <random>

int main() {
  std::mt19937 random(1);
  const auto draw = [&](uint32_t mask, uint32_t set) { return std::bit_cast<float>(uint32_t(random() & mask) | set); };
  uint32_t digest = 0;
  const auto add = [&](float a, float b, float c) {
    const float result = fmaf(a, b, c);
    digest = std::rotl(digest, 5) * 2654435761U + (std::isnan(result) ? 1 : std::bit_cast<uint32_t>(result));
  };
  for (int count = 0; count < 1'000'000; ++count) {
    const float a = draw(~0U, 0), b = draw(~0U, 0), c = draw(~0U, 0);
    const float x = draw(0x807ff800, 0x3f800000), y = draw(0x807ff800, 0x3f800000);  // Their product is often a tie.
    add(a, b, c);
    add(a, b, -(a * b));
    add(x, y, c);
  }
  std::printf("%08x\n", digest);
}
