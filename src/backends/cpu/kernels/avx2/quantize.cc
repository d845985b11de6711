// scalar::quantize, a block in four registers.

#include "backends/cpu/kernels/avx2/quantize.h"

#include "backends/cpu/kernels/avx2/vector.h"

namespace hunch::cpu::avx2 {
namespace {

enum class Pairs { unlimited, limited, limited_and_halved };

// Rounds to nearest even, saturates to int8, and restores the order that packing within 128-bit halves disturbs.
HUNCH_INLINE __m256i round_to_bytes(const __m256 (&x)[4], float factor) {
  __m256i rounded[4];
  HUNCH_UNROLL
  for (int i = 0; i < 4; ++i) rounded[i] = _mm256_cvtps_epi32(x[i] * _mm256_set1_ps(factor));
  const __m256i bytes =
      _mm256_packs_epi16(_mm256_packs_epi32(rounded[0], rounded[1]), _mm256_packs_epi32(rounded[2], rounded[3]));
  return _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}

HUNCH_INLINE __m256i pair_sums(__m256i bytes) { return _mm256_maddubs_epi16(_mm256_set1_epi8(1), bytes); }

HUNCH_INLINE int sum_of_bytes(__m256i bytes) {
  const __m256i quads = _mm256_madd_epi16(pair_sums(bytes), _mm256_set1_epi16(1));
  __m128i sums = _mm_add_epi32(_mm256_castsi256_si128(quads), _mm256_extracti128_si256(quads, 1));
  sums = _mm_add_epi32(sums, _mm_unpackhi_epi64(sums, sums));
  return _mm_cvtsi128_si32(sums) + _mm_extract_epi32(sums, 1);
}

template <Pairs kPairs, int kWeightOffset>
void quantize(const float* row, int blocks, std::byte* out, size_t stride) {
  for (int index = 0; index < blocks; ++index, row += contract::kBlock, out += stride) {
    const __m256 x[4] = {_mm256_loadu_ps(row), _mm256_loadu_ps(row + 8), _mm256_loadu_ps(row + 16),
                         _mm256_loadu_ps(row + 24)};
    const float highest = largest_lane(_mm256_max_ps(_mm256_max_ps(x[0], x[1]), _mm256_max_ps(x[2], x[3])));
    const float deepest = largest_lane(-_mm256_min_ps(_mm256_min_ps(x[0], x[1]), _mm256_min_ps(x[2], x[3])));
    // The sign is a coin toss, so select it without a branch.
    const __m128 is_positive = _mm_cmpgt_ss(_mm_set_ss(highest), _mm_set_ss(deepest));
    const float extreme = _mm_cvtss_f32(_mm_blendv_ps(_mm_set_ss(-deepest), _mm_set_ss(highest), is_positive));
    const bool is_zero = __builtin_fabsf(extreme) <= contract::kTinyActivation;
    const float factor = is_zero ? 0 : -128 / extreme;

    __m256i values = round_to_bytes(x, factor);
    __m256i stored = values;
    if constexpr (kPairs != Pairs::unlimited) {
      const __m256i is_over =
          _mm256_cmpgt_epi16(_mm256_abs_epi16(pair_sums(values)), _mm256_set1_epi16(contract::kPairLimit));
      const __m256i halves = _mm256_min_epi8(round_to_bytes(x, factor * 0.5f), _mm256_set1_epi8(63));
      values = _mm256_blendv_epi8(values, _mm256_add_epi8(halves, halves), is_over);
      stored = values;
      if constexpr (kPairs == Pairs::limited_and_halved) {
        stored = _mm256_blendv_epi8(values, halves, is_over);
        auto* multipliers = reinterpret_cast<__m256i*>(reinterpret_cast<PairedInputBlock*>(out)->multipliers);
        _mm256_storeu_si256(multipliers, _mm256_sub_epi16(_mm256_set1_epi16(1), is_over));
      }
    }
    auto* block = reinterpret_cast<InputBlock*>(out);
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(block->values), stored);
    block->scale = is_zero ? 0 : extreme / -128;
    block->correction = -kWeightOffset * sum_of_bytes(values);
  }
}

}  // namespace

void quantize_paired(const float* row, int blocks, std::byte* out, size_t stride) {
  quantize<Pairs::limited_and_halved, 128>(row, blocks, out, stride);
}

void quantize_for_q8_0(const float* row, int blocks, std::byte* out, size_t stride) {
  quantize<Pairs::limited, 128>(row, blocks, out, stride);
}

void quantize_for_q4_0(const float* row, int blocks, std::byte* out, size_t stride) {
  quantize<Pairs::unlimited, 8>(row, blocks, out, stride);
}

}  // namespace hunch::cpu::avx2
