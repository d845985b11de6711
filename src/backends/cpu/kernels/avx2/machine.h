#pragma once

#include "backends/cpu/kernels/avx2/vector.h"
#include "backends/cpu/kernels/kernels.h"

namespace hunch::cpu::avx2 {

// What quantized_tile.h needs of 256-bit registers, but for the products. `Self` keeps the copies of this code apart.
template <class Self>
struct Registers {
  using Words = uint32_t __attribute__((vector_size(32)));
  using Ints = int32_t __attribute__((vector_size(32)));
  using Floats = float __attribute__((vector_size(32)));
  // 12 integer sums, 2 weight vectors, a broadcast and a product fill the registers.
  static constexpr int kStrips = 2;
  static constexpr int kTokens = 6;
  static constexpr bool kIsSigned = false;

  template <class Lanes>
  static HUNCH_INLINE __m256i raw(Lanes lanes) {
    return reinterpret_cast<__m256i>(lanes);
  }
  // Keeps the compiler from regrouping a chain of additions into a tree, which spills.
  static HUNCH_INLINE Ints pinned(__m256i sum) {
    asm volatile("" : "+x"(sum));
    return reinterpret_cast<Ints>(sum);
  }

  static HUNCH_INLINE Ints broadcast(const void* four_bytes) {
    return reinterpret_cast<Ints>(_mm256_broadcastd_epi32(_mm_loadu_si32(four_bytes)));
  }
  static HUNCH_INLINE Floats load_f16(const std::byte* from) { return _mm256_cvtph_ps(load_halves(from)); }
  static HUNCH_INLINE Ints load_i8(const std::byte* from) {
    return reinterpret_cast<Ints>(_mm256_cvtepi8_epi32(_mm_loadu_si64(from)));
  }
  static HUNCH_INLINE Floats fma(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
  static HUNCH_INLINE Words look_up(const uint8_t* table, Words codes) {
    return reinterpret_cast<Words>(_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(load_halves(table)), raw(codes)));
  }
  // Broadcasts and blends, since the gather instruction is microcoded on AMD, and Intel's updates have slowed it down.
  template <class Index>
  static HUNCH_INLINE Words gather(const uint32_t* table, const Index* indices) {
    const auto at = [=](int lane) { return raw(broadcast(table + indices[lane])); };
    const auto four = [=](int lane) {
      return _mm256_blend_epi32(_mm256_blend_epi32(at(lane), at(lane + 1), 0x22),
                                _mm256_blend_epi32(at(lane + 2), at(lane + 3), 0x88), 0xcc);
    };
    return reinterpret_cast<Words>(_mm256_blend_epi32(four(0), four(4), 0xf0));
  }
  // Two bytes for each lane, in the form that `dot_pairs` takes. That adds their products with two 16-bit numbers.
  static HUNCH_INLINE Ints load_pairs(const int8_t* from) { return pinned(_mm256_cvtepi8_epi16(load_halves(from))); }
};

}  // namespace hunch::cpu::avx2
