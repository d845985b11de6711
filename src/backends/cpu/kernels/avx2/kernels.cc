// AVX2 multiplies bytes into sums of two, in 16 bits. Speed follows the count of vector instructions, loads aside, so
// these stay in 16 bits as long as they can. For 8 rows by 32 inputs and one token, with the float update, 4-bit codes
// take 20 instructions, 5-bit ones 20 or 21, Q6_K 24, and Q8_0 and IQ4 27.

#include "backends/cpu/kernels/kernels.h"

#include "backends/cpu/kernels/avx2/machine.h"
#include "backends/cpu/kernels/float_kernels.h"
#include "backends/cpu/kernels/quantized_tile.h"

namespace hunch::cpu::avx2 {
namespace {

struct Machine : Registers<Machine> {
  static consteval InputFormat adapt(InputFormat format, const gguf::Coding& coding) {
    format.halves_pairs = format.limits_pairs;
    // A lane takes half of a run's products. Once the offset is off and the sign is turned, their sum fits.
    format.splits_start = coding.offset > 0 && coding.offset * 128 * coding.run / 2 <= 1 << 15;
    return format;
  }

  static HUNCH_INLINE Ints dot_pairs(Ints sum, Ints pairs, Ints factors) {
    // With an intrinsic for the addition, GCC copies the sums between registers, and then spills them.
    asm volatile("vpaddd %1, %0, %0" : "+x"(sum) : "x"(_mm256_madd_epi16(raw(pairs), raw(factors))));
    return sum;
  }

  // The integer dot products of one run, for each token and strip.
  template <class Block, int kCount>
  static HUNCH_INLINE void sum_run(const Block& block, const std::byte* inputs, int run,
                                   Ints (&sums)[kCount][kStrips]) {
    constexpr InputFormat kInput = Block::kInput;
    constexpr int kPeak = Block::kCoding.peak;
    // How many steps add up in 16 bits. With a split start they wrap around on the way, which does no harm.
    constexpr int kFitting = kPeak <= 15 ? 8 : kPeak <= 31 ? 4 : 1;
    constexpr int kChain = kInput.splits_start || kFitting > Block::kRunSteps ? Block::kRunSteps : kFitting;
    constexpr bool kHasWideStart = kInput.offset > 0 && !kInput.splits_start;

    Ints narrow[kCount][kStrips];
    HUNCH_UNROLL
    for (int i = 0; i < Block::kRunSteps; ++i) {
      const int step = run * Block::kRunSteps + i;
      block.prefetch(step);
      const Ints weights[kStrips] = {pinned(raw(block.weights(step, 0))), pinned(raw(block.weights(step, 1)))};
      HUNCH_UNROLL
      for (int token = 0; token < kCount; ++token) {
        const InputBlock& input = Block::input(inputs, token);
        const __m256i values = raw(broadcast(input.values + kGroupBytes * step));
        const Ints start = broadcast(&input.runs[run].start);
        const __m256i multipliers = kInput.halves_pairs
                                        ? raw(broadcast(reinterpret_cast<const int32_t*>(&input + 1) + step))
                                        : _mm256_set1_epi16(kInput.splits_start ? -1 : 1);
        HUNCH_UNROLL
        for (int strip = 0; strip < kStrips; ++strip) {
          const __m256i products = _mm256_maddubs_epi16(raw(weights[strip]), values);
          Ints& chain = narrow[token][strip];
          if constexpr (kInput.splits_start) {
            chain = pinned(_mm256_sub_epi16(raw(i == 0 ? start : chain), products));
          } else {
            chain = pinned(i % kChain == 0 ? products : _mm256_add_epi16(raw(chain), products));
          }
          if ((i + 1) % kChain != 0) continue;
          const Ints earlier = i >= kChain ? sums[token][strip] : kHasWideStart ? start : Ints{};
          sums[token][strip] =
              pinned(raw(earlier + reinterpret_cast<Ints>(_mm256_madd_epi16(raw(chain), multipliers))));
        }
      }
    }
  }
};

}  // namespace

const Kernels& kernels() {
  static constexpr Kernels kKernels = FloatKernels<Vector>::with(quantized_kernels_of<Machine>(quantize));
  return kKernels;
}

}  // namespace hunch::cpu::avx2
