// `smmla` multiplies 2 tokens by 2 rows over 8 inputs, which is twice the work of `sdot`.

#include "backends/cpu/kernels/kernels.h"

#include "backends/cpu/kernels/neon/machine.h"
#include "backends/cpu/kernels/quantized_tile.h"

namespace hunch::cpu::neon_i8mm {
namespace {

struct Machine : neon::Registers<Machine> {
  template <class Block, int kCount>
  static HUNCH_INLINE void sum_run(const Block& block, const std::byte* inputs, int run,
                                   Ints (&sums)[kCount][kStrips]) {
    if constexpr (kCount == 1) return Registers::sum_run(block, inputs, run, sums);
    // For even t, pairs[t + h][strip] holds tokens t and t + 1 by rows 2h and 2h + 1. An odd last token counts twice.
    constexpr int kEven = kCount + kCount % 2;
    Ints pairs[kEven][kStrips] = {};
    HUNCH_UNROLL
    for (int step = run * Block::kRunSteps; step < (run + 1) * Block::kRunSteps; step += 2) {
      block.prefetch(step);
      block.prefetch(step + 1);
      const auto values = [&](int token) {
        return vld1_s8(Block::input(inputs, token < kCount ? token : token - 1).values + kGroupBytes * step);
      };
      HUNCH_UNROLL
      for (int strip = 0; strip < kStrips; ++strip) {
        const uint32x4x2_t rows = vzipq_u32(block.weights(step, strip), block.weights(step + 1, strip));
        HUNCH_UNROLL
        for (int i = 0; i < kEven; ++i) {
          const int8x16_t tokens = vcombine_s8(values(i / 2 * 2), values(i / 2 * 2 + 1));
          pairs[i][strip] = vmmlaq_s32(pairs[i][strip], tokens, vreinterpretq_s8_u32(rows.val[i % 2]));
        }
      }
    }
    HUNCH_UNROLL
    for (int i = 0; i < kCount * kStrips; ++i) {
      const int token = i / kStrips, strip = i % kStrips;
      const Ints low = pairs[token / 2 * 2][strip], high = pairs[token / 2 * 2 + 1][strip];
      sums[token][strip] = token % 2 == 0 ? vcombine_s32(vget_low_s32(low), vget_low_s32(high))
                                          : vcombine_s32(vget_high_s32(low), vget_high_s32(high));
    }
  }
};

}  // namespace

const QuantizedKernels& quantized_kernels() {
  static constexpr QuantizedKernels kKernels = quantized_kernels_of<Machine>(neon::quantize);
  return kKernels;
}

}  // namespace hunch::cpu::neon_i8mm
