#include "backends/nibbles.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

namespace hunch::scalar {
namespace {

constexpr auto kSignFactors = [] {
  std::array<float, 64> factors{};
  for (size_t i = 0; i < factors.size(); ++i) factors[i] = (contract::kHadamardSigns >> i & 1) != 0 ? -1 : 1;
  return factors;
}();

void flip_and_shrink(std::span<float> run) {
  const float factor = 1 / std::sqrt(static_cast<float>(run.size()));
  for (size_t first = 0; first < run.size(); first += kSignFactors.size()) {
    const size_t count = std::min(kSignFactors.size(), run.size() - first);
    for (size_t i = 0; i < count; ++i) run[first + i] *= kSignFactors[i] * factor;
  }
}

[[gnu::always_inline]] inline void add_and_subtract(std::span<float> run, size_t distance) {
  for (size_t first = 0; first + distance < run.size(); first += 2 * distance) {
    float* __restrict low = &run[first];
    float* __restrict high = low + distance;
    for (size_t i = 0; i < distance; ++i) {
      const float sum = low[i] + high[i], difference = low[i] - high[i];
      low[i] = sum;
      high[i] = difference;
    }
  }
}

// The run's length is a power of two. The short distances are constants, so that their loops vectorise too.
void walsh_hadamard(std::span<float> run) {
  add_and_subtract(run, 1);
  add_and_subtract(run, 2);
  add_and_subtract(run, 4);
  add_and_subtract(run, 8);
  for (size_t distance = 16; distance < run.size(); distance *= 2) add_and_subtract(run, distance);
}

int nearest_nibble(float magnitude) {
  int nibble = 0;
#pragma GCC unroll 8
  for (const float bound : contract::kNibbleBounds) nibble += bound < magnitude ? 1 : 0;
  return nibble;
}

}  // namespace

// A width that is no power of two takes two transforms, which overlap.
void hadamard_rotate(std::span<float> head) {
  const size_t size = std::bit_floor(head.size());
  flip_and_shrink(head.first(size));
  walsh_hadamard(head.first(size));
  if (size == head.size()) return;
  flip_and_shrink(head.last(size));
  walsh_hadamard(head.last(size));
}

void hadamard_unrotate(std::span<float> head) {
  const size_t size = std::bit_floor(head.size());
  if (size < head.size()) {
    walsh_hadamard(head.last(size));
    flip_and_shrink(head.last(size));
  }
  walsh_hadamard(head.first(size));
  flip_and_shrink(head.first(size));
}

void try_peaks(const float* magnitudes, int count, float* products, float* squares) {
  for (int trial = 0; trial < contract::kLanes; ++trial) {
    products[trial] = squares[trial] = 0;
    for (int i = 0; i < count; ++i) {
      const float level = contract::kNibbleLevels[nearest_nibble(magnitudes[i] * contract::kTrialPeaks[trial])];
      products[trial] = std::fma(magnitudes[i], level, products[trial]);
      squares[trial] = std::fma(level, level, squares[trial]);
    }
  }
}

float round_to_nibbles(std::span<const float> values, uint8_t* nibbles, decltype(&try_peaks) trials) {
  const int count = static_cast<int>(values.size());
  float largest = 0;
  for (const float value : values) largest = std::max(largest, std::fabs(value));
  const float factor = largest > contract::kTinyActivation ? 1 / largest : 0;
  std::array<float, contract::kBlock> magnitudes{};
  for (int i = 0; i < count; ++i) magnitudes[i] = std::fabs(values[i]) * factor;

  // By least squares, a trial's scale is products / squares, and that times the products is what it takes off the
  // error.
  std::array<float, contract::kLanes> products{}, squares{}, gains{};
  trials(magnitudes.data(), count, products.data(), squares.data());
  for (size_t trial = 0; trial < gains.size(); ++trial)
    gains[trial] = products[trial] / squares[trial] * products[trial];
  const auto best = std::max_element(gains.begin(), gains.end()) - gains.begin();

  const float peak = contract::kTrialPeaks[best];
  for (int i = 0; i < count; ++i)
    nibbles[i] = static_cast<uint8_t>(nearest_nibble(magnitudes[i] * peak) + (values[i] < 0 ? 8 : 0));
  return products[best] / squares[best] * largest;
}

}  // namespace hunch::scalar
