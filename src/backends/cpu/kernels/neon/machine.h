#pragma once

#include "backends/cpu/kernels/grid_expansion.h"
#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/neon/vector.h"

namespace hunch::cpu::neon {

// What quantized_tile.h needs of NEON with dotprod. Its bytes are signed, so the weights' offset comes off as they are
// unpacked. `Self` keeps the copies of this code apart.
template <class Self>
struct Registers {
  using Words = uint32x4_t;
  using Ints = int32x4_t;
  using Floats = float32x4_t;
  // 16 sums, 4 vectors of weights and 4 of activations.
  static constexpr int kStrips = 4;
  static constexpr int kTokens = 4;
  static constexpr bool kIsSigned = true;

  static consteval InputFormat adapt(InputFormat format, const gguf::Coding& /*coding*/) { return format; }

  static HUNCH_INLINE Floats load_f16(const std::byte* from) { return widen_halves(from); }
  static HUNCH_INLINE Ints load_i8(const std::byte* from) {
    int32_t word;
    __builtin_memcpy(&word, from, sizeof word);
    return vmovl_s16(vget_low_s16(vmovl_s8(vreinterpret_s8_s32(vdup_n_s32(word)))));
  }
  static HUNCH_INLINE Floats fma(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }
  static HUNCH_INLINE Words look_up(const uint8_t* table, Words codes) {
    return vreinterpretq_u32_u8(vqtbl1q_u8(vld1q_u8(table), vreinterpretq_u8_u32(codes)));
  }
  template <class Index>
  static HUNCH_INLINE Words gather(const uint32_t* table, const Index* indices) {
    return gather_by_lanes<Registers>(table, indices);
  }
  static HUNCH_INLINE Ints broadcast(const void* four_bytes) {
    int32_t word;
    __builtin_memcpy(&word, four_bytes, sizeof word);
    return vdupq_n_s32(word);
  }
  // The first terms of the four lanes, and then their second ones.
  static HUNCH_INLINE Ints load_pairs(const int8_t* from) {
    return vreinterpretq_s32_s16(vmovl_s8(vtbl1_s8(vld1_s8(from), int8x8_t{0, 2, 4, 6, 1, 3, 5, 7})));
  }
  static HUNCH_INLINE Ints dot_pairs(Ints sum, Ints pairs, Ints factors) {
    const int16x8_t terms = vreinterpretq_s16_s32(pairs), by = vreinterpretq_s16_s32(factors);
    return vmlal_high_laneq_s16(vmlal_laneq_s16(sum, vget_low_s16(terms), by, 0), terms, by, 1);
  }
  static HUNCH_INLINE Words less(Words bytes, uint8_t offset) {
    return vreinterpretq_u32_u8(vreinterpretq_u8_u32(bytes) - offset);
  }

  // One load of 16 activations serves 4 steps, each of which multiplies by one of its lanes.
  template <class Block, int kCount>
  static HUNCH_INLINE void sum_run(const Block& block, const std::byte* inputs, int run,
                                   Ints (&sums)[kCount][kStrips]) {
    HUNCH_UNROLL
    for (int i = 0; i < kCount * kStrips; ++i) sums[i / kStrips][i % kStrips] = Ints{};
    HUNCH_UNROLL
    for (int step = run * Block::kRunSteps; step < (run + 1) * Block::kRunSteps; step += 4) {
      int8x16_t values[kCount];
      HUNCH_UNROLL
      for (int token = 0; token < kCount; ++token)
        values[token] = vld1q_s8(Block::input(inputs, token).values + kGroupBytes * step);
      add_step<0>(block, step, values, sums);
      add_step<1>(block, step + 1, values, sums);
      add_step<2>(block, step + 2, values, sums);
      add_step<3>(block, step + 3, values, sums);
    }
  }

  template <int kLane, class Block, int kCount>
  static HUNCH_INLINE void add_step(const Block& block, int step, const int8x16_t (&values)[kCount],
                                    Ints (&sums)[kCount][kStrips]) {
    block.prefetch(step);
    HUNCH_UNROLL
    for (int i = 0; i < kCount * kStrips; ++i) {
      const int token = i % kCount, strip = i / kCount;
      sums[token][strip] =
          vdotq_laneq_s32(sums[token][strip], vreinterpretq_s8_u32(block.weights(step, strip)), values[token], kLane);
    }
  }
};

}  // namespace hunch::cpu::neon
