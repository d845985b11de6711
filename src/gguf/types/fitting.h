#pragma once

#include <span>

// Choosing the scale of a run of weights.
namespace hunch::gguf {

// The value of largest magnitude, with its sign; the first among equals.
float extreme(std::span<const float> values);
// Zero for a scale too small to invert, which is zero in f16 anyway.
float inverse(float scale);
// NaN gives `low`.
int round_within(float value, int low, int high);

// weight = scale * level + minimum
struct Fit {
  float scale;
  float minimum;
};

// Both take a multiple of 4 weights, at most 32, and minimise a squared error in which large weights count more.
// For levels from 0 to `highest`. The minimum is not positive.
Fit fit_with_minimum(std::span<const float> weights, int highest);
// For levels from -`offset` to `offset` - 1.
float fit_centred(std::span<const float> weights, int offset);

}  // namespace hunch::gguf
