#pragma once

// The tests also build these kernels over an emulation, which they include first.
#ifndef HUNCH_EMULATED_AVX512
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"  // GCC 12 warns about its own header (its bug 105593)
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop
#endif

#include <cstdint>

#include "backends/cpu/kernels/unroll.h"

namespace hunch::cpu::avx512 {

// The 16 logical lanes in one register; the counterpart of avx2::Vector.
struct Vector {
  static constexpr int kAccumulators = 24;
  __m512 lanes;

  static HUNCH_INLINE Vector all(float value) { return {_mm512_set1_ps(value)}; }
  static HUNCH_INLINE Vector load(const float* from) { return {_mm512_loadu_ps(from)}; }
  static HUNCH_INLINE Vector load_f16(const uint16_t* from) { return {_mm512_cvtph_ps(load_halves(from))}; }
  static HUNCH_INLINE Vector load_bf16(const uint16_t* from) {
    return {_mm512_castsi512_ps(_mm512_slli_epi32(_mm512_cvtepu16_epi32(load_halves(from)), 16))};
  }
  HUNCH_INLINE void store(float* to) const { _mm512_storeu_ps(to, lanes); }
  HUNCH_INLINE void store_f16(uint16_t* to) const {
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(to), _mm512_cvtps_ph(lanes, _MM_FROUND_TO_NEAREST_INT));
  }
  HUNCH_INLINE void store_i16(int16_t* to) const {
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(to), _mm512_cvtsepi32_epi16(_mm512_cvtps_epi32(lanes)));
  }
  HUNCH_INLINE float largest() const { return _mm512_reduce_max_ps(lanes); }

  static HUNCH_INLINE __m512i load_bytes(const void* from) {
    return _mm512_cvtepi8_epi32(_mm_loadu_si128(static_cast<const __m128i*>(from)));
  }
  static HUNCH_INLINE __m256i load_halves(const void* from) {
    return _mm256_loadu_si256(static_cast<const __m256i*>(from));
  }
};

HUNCH_INLINE Vector operator+(Vector a, Vector b) { return {_mm512_add_ps(a.lanes, b.lanes)}; }
HUNCH_INLINE Vector operator-(Vector a, Vector b) { return {_mm512_sub_ps(a.lanes, b.lanes)}; }
HUNCH_INLINE Vector operator*(Vector a, Vector b) { return {_mm512_mul_ps(a.lanes, b.lanes)}; }
HUNCH_INLINE Vector operator/(Vector a, Vector b) { return {_mm512_div_ps(a.lanes, b.lanes)}; }
HUNCH_INLINE Vector max(Vector a, Vector b) { return {_mm512_max_ps(a.lanes, b.lanes)}; }
HUNCH_INLINE Vector fma(Vector a, Vector b, Vector c) { return {_mm512_fmadd_ps(a.lanes, b.lanes, c.lanes)}; }

HUNCH_INLINE Vector if_less(Vector a, Vector b, Vector then, Vector otherwise) {
  return {_mm512_mask_blend_ps(_mm512_cmp_ps_mask(a.lanes, b.lanes, _CMP_LT_OQ), otherwise.lanes, then.lanes)};
}

HUNCH_INLINE Vector power_of_two(Vector rounded) {
  const __m512i exponent = _mm512_add_epi32(_mm512_castps_si512(rounded.lanes), _mm512_set1_epi32(127));
  return {_mm512_castsi512_ps(_mm512_slli_epi32(exponent, 23))};
}

}  // namespace hunch::cpu::avx512
