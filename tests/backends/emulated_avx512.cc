// The AVX-512 kernels, built over SIMDe so that a CPU with AVX2 can check their results.

#ifndef __clang__
#pragma GCC optimize("no-tree-sra")  // GCC 12 crashes while splitting arrays of SIMDe's vectors into scalars
#endif

#include <immintrin.h>

#define HUNCH_SLOW_KERNELS
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512/add.h>
#include <simde/x86/avx512/and.h>
#include <simde/x86/avx512/blend.h>
#include <simde/x86/avx512/broadcast.h>
#include <simde/x86/avx512/cast.h>
#include <simde/x86/avx512/cmp.h>
#include <simde/x86/avx512/div.h>
#include <simde/x86/avx512/dpbusd.h>
#include <simde/x86/avx512/fmadd.h>
#include <simde/x86/avx512/load.h>
#include <simde/x86/avx512/loadu.h>
#include <simde/x86/avx512/max.h>
#include <simde/x86/avx512/mul.h>
#include <simde/x86/avx512/set1.h>
#include <simde/x86/avx512/shuffle.h>
#include <simde/x86/avx512/slli.h>
#include <simde/x86/avx512/srli.h>
#include <simde/x86/avx512/storeu.h>
#include <simde/x86/avx512/sub.h>

#include <bit>

#include "backends/cpu/kernels/avx2/vector.h"

// What SIMDe 0.7 lacks, from two halves.
namespace {

using Floats = hunch::cpu::avx2::Vector;
struct Integers {
  __m256i low;
  __m256i high;
};

simde__m512 widen_f16(__m256i halves) {
  return std::bit_cast<simde__m512>(Floats::load_f16(reinterpret_cast<const uint16_t*>(&halves)));
}

__m256i narrow_to_f16(simde__m512 x) {
  __m256i halves;
  std::bit_cast<Floats>(x).store_f16(reinterpret_cast<uint16_t*>(&halves));
  return halves;
}

simde__m512i widen_u16(__m256i x) {
  return std::bit_cast<simde__m512i>(Integers{_mm256_cvtepu16_epi32(_mm256_castsi256_si128(x)),
                                              _mm256_cvtepu16_epi32(_mm256_extracti128_si256(x, 1))});
}

simde__m512i widen_i8(__m128i x) {
  return std::bit_cast<simde__m512i>(Integers{_mm256_cvtepi8_epi32(x), _mm256_cvtepi8_epi32(_mm_srli_si128(x, 8))});
}

simde__m512i widen_to_i16(__m256i x) {
  return std::bit_cast<simde__m512i>(
      Integers{_mm256_cvtepi8_epi16(_mm256_castsi256_si128(x)), _mm256_cvtepi8_epi16(_mm256_extracti128_si256(x, 1))});
}

simde__m512i round_to_i32(simde__m512 x) {
  const auto [low, high] = std::bit_cast<Floats>(x);
  return std::bit_cast<simde__m512i>(Integers{_mm256_cvtps_epi32(low), _mm256_cvtps_epi32(high)});
}

__m256i narrow_to_i16(simde__m512i x) {
  const auto [low, high] = std::bit_cast<Integers>(x);
  return _mm256_permute4x64_epi64(_mm256_packs_epi32(low, high), 0xd8);
}

[[gnu::noinline]] simde__m512i dot_pairs_512(simde__m512i sum, simde__m512i a, simde__m512i b) {
  const auto x = std::bit_cast<Integers>(a), y = std::bit_cast<Integers>(b);
  const Integers products{_mm256_madd_epi16(x.low, y.low), _mm256_madd_epi16(x.high, y.high)};
  return simde_mm512_add_epi32(sum, std::bit_cast<simde__m512i>(products));
}

[[gnu::noinline]] simde__m512i dot_512(simde__m512i sum, simde__m512i a, simde__m512i b) {
  return simde_mm512_dpbusd_epi32(sum, a, b);
}

}  // namespace

#undef _mm512_cvtps_ph
#undef _mm512_dpbusd_epi32
#define _mm512_cvtph_ps widen_f16
#define _mm512_cvtps_ph(x, rounding) narrow_to_f16(x)
#define _mm512_cvtepu16_epi32 widen_u16
#define _mm512_cvtepi8_epi32 widen_i8
#define _mm512_cvtepi8_epi16 widen_to_i16
#define _mm512_cvtps_epi32 round_to_i32
#define _mm512_cvtsepi32_epi16 narrow_to_i16
#define _mm512_dpwssd_epi32 dot_pairs_512
#define _mm512_reduce_max_ps(x) std::bit_cast<Floats>(x).largest()
#define _mm512_dpbusd_epi32 dot_512
#define __m512 simde__m512
#define __m512i simde__m512i

#define HUNCH_EMULATED_AVX512
#define avx512 emulated_avx512
#include "backends/cpu/kernels/avx512/kernels.cc"  // NOLINT(bugprone-suspicious-include)
