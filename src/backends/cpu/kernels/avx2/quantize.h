#pragma once

#include "backends/cpu/kernels/kernels.h"

namespace hunch::cpu::avx2 {

// The Q8_0 kernel's input. A pair past contract::kPairLimit is stored halved, with a multiplier of 2.
struct PairedInputBlock {
  InputBlock halved;
  int16_t multipliers[contract::kBlock / 2];
};

void quantize_paired(const float* row, int blocks, std::byte* out, size_t stride);

}  // namespace hunch::cpu::avx2
