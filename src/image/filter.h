#pragma once

#include <cstdint>
#include <vector>

namespace hunch::image {

enum class Filter { bilinear, bicubic, lanczos };

// Weights are fixed-point numbers of Pillow's precision, which leaves a sum of bytes room to overshoot in 32 bits.
inline constexpr int kWeightBits = 22;

// One line of the result is a weighted sum of the source's lines from `first` on. A line is a row or a column.
struct Taps {
  int first;
  std::vector<int32_t> weights;

  int end() const { return first + static_cast<int>(weights.size()); }
};

// The taps of each of `to` lines that are made from `from`. A filter widens as it shrinks a picture, against aliasing.
// With `is_mirrored`, both the source and the result are in reverse order.
std::vector<Taps> taps_of(Filter filter, int from, int to, bool is_mirrored);

}  // namespace hunch::image
