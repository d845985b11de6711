#pragma once

#include <algorithm>
#include <span>

#include "backends/local_stage.h"

// The definition of op::BlockConvolution, for all back ends.
namespace hunch {

// How many taps of a selected row fall within its block. The others read zeros.
inline int taps_within_block(std::span<const Placement> rows, int row, int taps) {
  int count = 1;
  while (count < taps && count <= row && rows[row - count].wants_output &&
         rows[row - count].sequence == rows[row].sequence)
    ++count;
  return count;
}

// `input(tap)` is the row that lies so many before the one in `out`.
template <class Input>
void convolve_block(std::span<const float> base, int group, const float* terms, int taps, Input input,
                    std::span<float> out) {
  std::ranges::fill(out, 0);
  const float* weight = base.data();
  for (int tap = 0; tap < taps; ++tap) {
    const float* x = input(tap);
    for (size_t first = 0; first < out.size(); first += group, ++terms) {
      for (size_t channel = first; channel < first + group; ++channel)
        out[channel] += (*weight++ + *terms) * x[channel];
    }
  }
}

}  // namespace hunch
