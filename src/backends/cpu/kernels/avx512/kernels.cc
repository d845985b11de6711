// A tile is a panel of 32 rows, in two vectors, by up to 12 tokens: 24 integer sums, with the float accumulators in L1.
// Two vectors share each broadcast, which halves the loads for each dot instruction.

#include "backends/cpu/kernels/kernels.h"

#include "backends/cpu/kernels/avx512/vector.h"
#include "backends/cpu/kernels/float_kernels.h"
#include "backends/cpu/kernels/panel_reader.h"

namespace hunch::cpu::avx512 {
namespace {

constexpr int kPanelRows = 32;

template <int kBits>
using Reader = PanelReader<kBits, kPanelRows, Vector>;  // a block has as many groups as a weight has bits

HUNCH_INLINE __m512i broadcast(const void* four_bytes) {
  int32_t word;
  __builtin_memcpy(&word, four_bytes, sizeof word);
  return _mm512_set1_epi32(word);
}

// Keeps the compiler from reordering the dot instructions token by token, which spills.
HUNCH_INLINE __m512i pinned(__m512i sum) {
#ifndef HUNCH_EMULATED_AVX512
  asm volatile("" : "+v"(sum));
#endif
  return sum;
}

// The unsigned weights of 16 rows for inputs 4 * step to 4 * step + 3.
template <int kBits>
HUNCH_INLINE __m512i load_weights(const Reader<kBits>& panel, int step, int half) {
  const __m512i group = _mm512_load_si512(panel.group(step % kBits) + half * 64);
  if (kBits == 8) return group;
  return _mm512_and_si512(step < kBits ? group : _mm512_srli_epi16(group, 4), _mm512_set1_epi8(15));
}

template <int kBits, int kTokens>
void tile(const Tile& tile) {
  Reader<kBits> panel(tile);
  const auto* inputs = reinterpret_cast<const InputBlock*>(tile.inputs);
  float* out = tile.out;
  for (int i = 0; i < kTokens * kPanelRows; i += 16) Vector::all(0).store(out + i);

  for (int left = tile.blocks; left > 0; --left, panel.next_block(), inputs += kTokens) {
    HUNCH_KEEP_IN_MEMORY(out);
    __m512i sums[kTokens][2];
    HUNCH_UNROLL
    for (int token = 0; token < kTokens; ++token)
      sums[token][0] = sums[token][1] = broadcast(&inputs[token].correction);
    HUNCH_UNROLL
    for (int step = 0; step < 8; ++step) {
      if (step * kBits % 8 == 0) panel.prefetch(step * kBits / 8);
      const __m512i weights[2] = {load_weights<kBits>(panel, step, 0), load_weights<kBits>(panel, step, 1)};
      HUNCH_UNROLL
      for (int token = 0; token < kTokens; ++token) {
        const __m512i values = broadcast(inputs[token].values + 4 * step);
        sums[token][0] = pinned(_mm512_dpbusd_epi32(sums[token][0], weights[0], values));
        sums[token][1] = pinned(_mm512_dpbusd_epi32(sums[token][1], weights[1], values));
      }
    }
    const Vector scales[2] = {Vector::load_f16(panel.scales()), Vector::load_f16(panel.scales() + 16)};
    HUNCH_UNROLL
    for (int token = 0; token < kTokens; ++token) {
      const Vector input_scale = Vector::all(inputs[token].scale);
      HUNCH_UNROLL
      for (int half = 0; half < 2; ++half) {
        float* accumulator = out + token * kPanelRows + half * 16;
        fma({_mm512_cvtepi32_ps(sums[token][half])}, scales[half] * input_scale, Vector::load(accumulator))
            .store(accumulator);
      }
    }
  }
}

template <int kBits, int... kIndex>
constexpr QuantizedKernels quantized(std::integer_sequence<int, kIndex...> /*token counts - 1*/) {
  return {sizeof...(kIndex),
          sizeof(InputBlock),
          kBits == 8 ? avx2::quantize_for_q8_0 : avx2::quantize_for_q4_0,
          {tile<kBits, kIndex + 1>...}};
}

}  // namespace

const Kernels& kernels() {
  constexpr auto kTokenCounts = std::make_integer_sequence<int, kMaxTileTokens>();
  static constexpr Kernels kKernels =
      FloatKernels<Vector>::with(kPanelRows, quantized<8>(kTokenCounts), quantized<4>(kTokenCounts));
  return kKernels;
}

}  // namespace hunch::cpu::avx512
