// A panel is 32 rows, in two vectors, which share each broadcast. 8 tokens make 16 chains of dot instructions.
// 6 tokens leave registers for their float sums too, which is faster where there is nothing to unpack.

#include "backends/cpu/kernels/kernels.h"

#include "backends/cpu/kernels/avx512/vector.h"
#include "backends/cpu/kernels/float_kernels.h"
#include "backends/cpu/kernels/quantized_tile.h"

namespace hunch::cpu::avx512 {
namespace {

struct Machine {
  using Words = uint32_t __attribute__((vector_size(64)));
  using Ints = int32_t __attribute__((vector_size(64)));
  using Floats = float __attribute__((vector_size(64)));
  static constexpr int kStrips = 2;
  static constexpr int kTokens = 8;
  static constexpr int kRoomyTokens = 6;
  static constexpr bool kIsSigned = false;
  // Into L2, which allows more requests at once and a longer lead. On Zen 4, requests into L1 reach three quarters of
  // that.
  static constexpr Prefetch kPrefetch = {.bytes = 16384, .locality = 2};

  static consteval InputFormat adapt(InputFormat format, const gguf::Coding& /*coding*/) { return format; }

  template <class Lanes>
  static HUNCH_INLINE __m512i raw(Lanes lanes) {
    return __builtin_bit_cast(__m512i, lanes);
  }

  static HUNCH_INLINE Ints broadcast(const void* four_bytes) {
    int32_t word;
    __builtin_memcpy(&word, four_bytes, sizeof word);
    return __builtin_bit_cast(Ints, _mm512_set1_epi32(word));
  }
  static HUNCH_INLINE Floats load_f16(const std::byte* from) {
    return __builtin_bit_cast(Floats, Vector::load_f16(reinterpret_cast<const uint16_t*>(from)));
  }
  static HUNCH_INLINE Ints load_i8(const std::byte* from) { return __builtin_bit_cast(Ints, Vector::load_bytes(from)); }
  static HUNCH_INLINE Floats fma(Floats a, Floats b, Floats c) {
    return __builtin_bit_cast(Floats, avx512::fma(__builtin_bit_cast(Vector, a), __builtin_bit_cast(Vector, b),
                                                  __builtin_bit_cast(Vector, c)));
  }
  static HUNCH_INLINE Words look_up(const uint8_t* table, Words codes) {
    const __m512i entries = _mm512_broadcast_i32x4(_mm_loadu_si128(reinterpret_cast<const __m128i*>(table)));
    return __builtin_bit_cast(Words, _mm512_shuffle_epi8(entries, raw(codes)));
  }

  // From single loads, for the reason in avx2/machine.h.
  template <class Index>
  static HUNCH_INLINE Words gather(const uint32_t* table, const Index* indices) {
    __m512i words = _mm512_set1_epi32(static_cast<int>(table[indices[0]]));
    HUNCH_UNROLL
    for (int lane = 1; lane < 16; ++lane)
      words = _mm512_mask_set1_epi32(words, 1 << lane, static_cast<int>(table[indices[lane]]));
    return __builtin_bit_cast(Words, words);
  }
  static HUNCH_INLINE Ints load_pairs(const int8_t* from) {
    return __builtin_bit_cast(Ints, _mm512_cvtepi8_epi16(Vector::load_halves(from)));
  }

  // Keeps the compiler from reordering the instructions token by token.
  static HUNCH_INLINE Ints pinned(__m512i sum) {
    auto result = __builtin_bit_cast(Ints, sum);
#ifndef HUNCH_EMULATED_AVX512
    asm volatile("" : "+v"(result));
#endif
    return result;
  }
  static HUNCH_INLINE Ints dot(Ints sum, Words weights, Ints values) {
    return pinned(_mm512_dpbusd_epi32(raw(sum), raw(weights), raw(values)));
  }
  static HUNCH_INLINE Ints dot_pairs(Ints sum, Ints pairs, Ints factors) {
    return pinned(_mm512_dpwssd_epi32(raw(sum), raw(pairs), raw(factors)));
  }

  template <class Block, int kCount>
  static HUNCH_INLINE void sum_run(const Block& block, const std::byte* inputs, int run,
                                   Ints (&sums)[kCount][kStrips]) {
    sum_run_by_dots<Machine>(block, inputs, run, sums);
  }
};

}  // namespace

const Kernels& kernels() {
  static constexpr Kernels kKernels = FloatKernels<Vector>::with(quantized_kernels_of<Machine>(avx2::quantize));
  return kKernels;
}

}  // namespace hunch::cpu::avx512
