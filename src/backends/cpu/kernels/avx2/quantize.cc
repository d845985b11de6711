// scalar::quantize, a block in four registers.

#include "backends/cpu/kernels/avx2/vector.h"
#include "backends/cpu/kernels/kernels.h"

namespace hunch::cpu::avx2 {
namespace {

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

// Takes, in each 16 bits of `halves`, the sum of the even or the odd pairs of a run.
HUNCH_INLINE InputBlock::Run describe_run(const InputFormat& format, __m128i halves, float scale) {
  const int sum = _mm_cvtsi128_si32(_mm_madd_epi16(halves, _mm_set1_epi16(1)));
  const int split = _mm_cvtsi128_si32(_mm_mullo_epi16(halves, _mm_set1_epi16(static_cast<int16_t>(format.offset))));
  return {format.splits_start ? split : -format.offset * sum, scale * static_cast<float>(sum)};
}

HUNCH_INLINE void describe_runs(const InputFormat& format, __m256i values, InputBlock& block) {
  __m256i sums = pair_sums(values);
  sums = _mm256_add_epi16(sums, _mm256_srli_si256(sums, 8));
  sums = _mm256_add_epi16(sums, _mm256_srli_si256(sums, 4));
  const __m128i first = _mm256_castsi256_si128(sums);
  const __m128i second = _mm256_extracti128_si256(sums, 1);
  const bool is_one_run = format.run == contract::kBlock;
  block.runs[0] = describe_run(format, is_one_run ? _mm_add_epi16(first, second) : first, block.scale);
  if (!is_one_run) block.runs[1] = describe_run(format, second, block.scale);
}

}  // namespace

void quantize(const InputFormat& format, const float* row, int blocks, std::byte* out, size_t stride) {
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
    auto* block = reinterpret_cast<InputBlock*>(out);
    if (format.limits_pairs) {
      const __m256i is_over =
          _mm256_cmpgt_epi16(_mm256_abs_epi16(pair_sums(values)), _mm256_set1_epi16(contract::kPairLimit));
      const __m256i halves = _mm256_min_epi8(round_to_bytes(x, factor * 0.5f), _mm256_set1_epi8(63));
      values = _mm256_blendv_epi8(values, _mm256_add_epi8(halves, halves), is_over);
      stored = values;
      if (format.halves_pairs) {
        stored = _mm256_blendv_epi8(values, halves, is_over);
        auto* multipliers = reinterpret_cast<__m256i*>(block + 1);
        _mm256_storeu_si256(multipliers, _mm256_sub_epi16(_mm256_set1_epi16(1), is_over));
      }
    }
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(block->values), stored);
    block->scale = is_zero ? 0 : extreme / -128;
    describe_runs(format, values, *block);
  }
}

}  // namespace hunch::cpu::avx2
