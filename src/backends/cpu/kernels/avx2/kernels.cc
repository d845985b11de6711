// A tile is a panel of 16 rows, in two vectors, by up to 5 tokens: 10 integer sums, 2 weight vectors, 2 broadcasts and
// a product fill the registers. The float accumulators stay in L1, where an update for each block costs next to
// nothing.
//
// Speed follows the count of vector instructions, loads aside. For 8 rows by 32 inputs and one token, Q8_0 takes 27 and
// Q4_0 takes 20. Moving the weights' signs onto the activations takes 35, as does widening both to 16 bits.

#include "backends/cpu/kernels/kernels.h"

#include "backends/cpu/kernels/avx2/quantize.h"
#include "backends/cpu/kernels/avx2/vector.h"
#include "backends/cpu/kernels/float_kernels.h"
#include "backends/cpu/kernels/panel_reader.h"

namespace hunch::cpu::avx2 {
namespace {

constexpr int kPanelRows = 16;

HUNCH_INLINE __m256i broadcast(const void* four_bytes) { return _mm256_broadcastd_epi32(_mm_loadu_si32(four_bytes)); }

HUNCH_INLINE __m256i load_half(const std::byte* group, int half) {
  return _mm256_load_si256(reinterpret_cast<const __m256i*>(group) + half);
}

// Keeps the compiler from regrouping a chain of additions into a tree, which spills.
HUNCH_INLINE __m256i pinned(__m256i sum) {
  asm volatile("" : "+x"(sum));
  return sum;
}

struct Q8_0 {
  using Input = PairedInputBlock;
  static constexpr int kGroups = 8;
  using Reader = PanelReader<kGroups, kPanelRows, Vector>;
  static HUNCH_INLINE float scale(const Input& input) { return input.halved.scale; }

  template <int kTokens>
  static HUNCH_INLINE void sum_block(const Reader& panel, const Input* inputs, __m256i (&sums)[kTokens][2]) {
    HUNCH_UNROLL
    for (int token = 0; token < kTokens; ++token)
      sums[token][0] = sums[token][1] = broadcast(&inputs[token].halved.correction);
    HUNCH_UNROLL
    for (int group = 0; group < kGroups; ++group) {
      panel.prefetch(group);
      const __m256i weights[2] = {load_half(panel.group(group), 0), load_half(panel.group(group), 1)};
      HUNCH_UNROLL
      for (int token = 0; token < kTokens; ++token) {
        const __m256i values = broadcast(inputs[token].halved.values + 4 * group);
        const __m256i multipliers = broadcast(inputs[token].multipliers + 2 * group);
        HUNCH_UNROLL
        for (int half = 0; half < 2; ++half) {
          const __m256i products = _mm256_madd_epi16(_mm256_maddubs_epi16(weights[half], values), multipliers);
          sums[token][half] = pinned(_mm256_add_epi32(sums[token][half], products));
        }
      }
    }
  }
};

struct Q4_0 {
  using Input = InputBlock;
  static constexpr int kGroups = 4;
  using Reader = PanelReader<kGroups, kPanelRows, Vector>;
  static HUNCH_INLINE float scale(const Input& input) { return input.scale; }

  // A 16-bit lane holds all 16 of its products: 16 * 15 * 128 is below 2^15.
  template <int kTokens>
  static HUNCH_INLINE void sum_block(const Reader& panel, const Input* inputs, __m256i (&sums)[kTokens][2]) {
    HUNCH_UNROLL
    for (int step = 0; step < 2 * kGroups; ++step) {
      const int group = step % kGroups;
      if (step % 2 == 0) panel.prefetch(step / 2);
      __m256i weights[2] = {load_half(panel.group(group), 0), load_half(panel.group(group), 1)};
      HUNCH_UNROLL
      for (__m256i& half : weights)
        half = _mm256_and_si256(step < kGroups ? half : _mm256_srli_epi16(half, 4), _mm256_set1_epi8(15));
      HUNCH_UNROLL
      for (int token = 0; token < kTokens; ++token) {
        const __m256i values = broadcast(inputs[token].values + 4 * step);
        HUNCH_UNROLL
        for (int half = 0; half < 2; ++half) {
          const __m256i products = _mm256_maddubs_epi16(weights[half], values);
          sums[token][half] = pinned(step == 0 ? products : _mm256_add_epi16(sums[token][half], products));
        }
      }
    }
    HUNCH_UNROLL
    for (int token = 0; token < kTokens; ++token) {
      HUNCH_UNROLL
      for (__m256i& sum : sums[token]) {
        sum = _mm256_add_epi32(_mm256_madd_epi16(sum, _mm256_set1_epi16(1)), broadcast(&inputs[token].correction));
      }
    }
  }
};

template <class Type, int kTokens>
void tile(const Tile& tile) {
  typename Type::Reader panel(tile);
  const auto* inputs = reinterpret_cast<const typename Type::Input*>(tile.inputs);
  float* out = tile.out;
  HUNCH_UNROLL
  for (int token = 0; token < kTokens; ++token) Vector::all(0).store(out + token * kPanelRows);

  for (int left = tile.blocks; left > 0; --left) {
    HUNCH_KEEP_IN_MEMORY(out);
    __m256i sums[kTokens][2];
    Type::sum_block(panel, inputs, sums);
    const Vector scales = Vector::load_f16(panel.scales());
    HUNCH_UNROLL
    for (int token = 0; token < kTokens; ++token) {
      const Vector products{_mm256_cvtepi32_ps(sums[token][0]), _mm256_cvtepi32_ps(sums[token][1])};
      float* accumulator = out + token * kPanelRows;
      fma(products, scales * Vector::all(Type::scale(inputs[token])), Vector::load(accumulator)).store(accumulator);
    }
    panel.next_block();
    inputs += kTokens;
  }
}

template <class Type>
constexpr QuantizedKernels quantized(decltype(QuantizedKernels::quantize) quantize) {
  return {5,
          sizeof(typename Type::Input),
          quantize,
          {tile<Type, 1>, tile<Type, 2>, tile<Type, 3>, tile<Type, 4>, tile<Type, 5>}};
}

}  // namespace

const Kernels& kernels() {
  static constexpr Kernels kKernels =
      FloatKernels<Vector>::with(kPanelRows, quantized<Q8_0>(quantize_paired), quantized<Q4_0>(quantize_for_q4_0));
  return kKernels;
}

}  // namespace hunch::cpu::avx2
