#pragma once

#include <immintrin.h>

#include <cstdint>

#include "backends/cpu/kernels/unroll.h"

namespace hunch::cpu::avx2 {

HUNCH_INLINE float largest_lane(__m256 x) {
  __m128 half = _mm_max_ps(_mm256_castps256_ps128(x), _mm256_extractf128_ps(x, 1));
  half = _mm_max_ps(half, _mm_movehl_ps(half, half));
  return _mm_cvtss_f32(_mm_max_ss(half, _mm_movehdup_ps(half)));
}

HUNCH_INLINE __m128i load_halves(const void* from) { return _mm_loadu_si128(static_cast<const __m128i*>(from)); }

// The 16 logical lanes, in two registers. Nothing needs aligned memory.
struct Vector {
  static constexpr int kAccumulators = 4;  // that fit the registers beside their operands, in a tile of several blocks
  __m256 low;
  __m256 high;

  static HUNCH_INLINE Vector all(float value) { return {_mm256_set1_ps(value), _mm256_set1_ps(value)}; }
  static HUNCH_INLINE Vector load(const float* from) { return {_mm256_loadu_ps(from), _mm256_loadu_ps(from + 8)}; }
  static HUNCH_INLINE Vector load_f16(const uint16_t* from) {
    return {_mm256_cvtph_ps(load_halves(from)), _mm256_cvtph_ps(load_halves(from + 8))};
  }
  static HUNCH_INLINE Vector load_bf16(const uint16_t* from) {
    return {_mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(load_halves(from)), 16)),
            _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(load_halves(from + 8)), 16))};
  }
  HUNCH_INLINE void store(float* to) const {
    _mm256_storeu_ps(to, low);
    _mm256_storeu_ps(to + 8, high);
  }
  HUNCH_INLINE void store_f16(uint16_t* to) const {
    _mm_storeu_si128(reinterpret_cast<__m128i*>(to), _mm256_cvtps_ph(low, _MM_FROUND_TO_NEAREST_INT));
    _mm_storeu_si128(reinterpret_cast<__m128i*>(to + 8), _mm256_cvtps_ph(high, _MM_FROUND_TO_NEAREST_INT));
  }
  HUNCH_INLINE void store_i16(int16_t* to) const {
    const __m256i shorts = _mm256_packs_epi32(_mm256_cvtps_epi32(low), _mm256_cvtps_epi32(high));
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(to), _mm256_permute4x64_epi64(shorts, 0xd8));
  }
  HUNCH_INLINE float largest() const { return largest_lane(_mm256_max_ps(low, high)); }
};

HUNCH_INLINE Vector operator+(Vector a, Vector b) { return {a.low + b.low, a.high + b.high}; }
HUNCH_INLINE Vector operator-(Vector a, Vector b) { return {a.low - b.low, a.high - b.high}; }
HUNCH_INLINE Vector operator*(Vector a, Vector b) { return {a.low * b.low, a.high * b.high}; }
HUNCH_INLINE Vector operator/(Vector a, Vector b) { return {a.low / b.low, a.high / b.high}; }
HUNCH_INLINE Vector max(Vector a, Vector b) { return {_mm256_max_ps(a.low, b.low), _mm256_max_ps(a.high, b.high)}; }

HUNCH_INLINE Vector fma(Vector a, Vector b, Vector c) {
  return {_mm256_fmadd_ps(a.low, b.low, c.low), _mm256_fmadd_ps(a.high, b.high, c.high)};
}

// a < b ? then : otherwise
HUNCH_INLINE Vector if_less(Vector a, Vector b, Vector then, Vector otherwise) {
  return {_mm256_blendv_ps(otherwise.low, then.low, _mm256_cmp_ps(a.low, b.low, _CMP_LT_OQ)),
          _mm256_blendv_ps(otherwise.high, then.high, _mm256_cmp_ps(a.high, b.high, _CMP_LT_OQ))};
}

// 2^n, given n + contract::kRounder.
HUNCH_INLINE Vector power_of_two(Vector rounded) {
  const __m256i bias = _mm256_set1_epi32(127);
  return {_mm256_castsi256_ps(_mm256_slli_epi32(_mm256_add_epi32(_mm256_castps_si256(rounded.low), bias), 23)),
          _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_add_epi32(_mm256_castps_si256(rounded.high), bias), 23))};
}

}  // namespace hunch::cpu::avx2
