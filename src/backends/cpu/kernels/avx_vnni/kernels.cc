// AVX2 with the 256-bit dot instruction of recent Intel laptops.

#include "backends/cpu/kernels/kernels.h"

#include "backends/cpu/kernels/avx2/machine.h"
#include "backends/cpu/kernels/quantized_tile.h"

namespace hunch::cpu::avx_vnni {
namespace {

struct Machine : avx2::Registers<Machine> {
  static consteval InputFormat adapt(InputFormat format, const gguf::Coding& /*coding*/) { return format; }

  static HUNCH_INLINE Ints dot(Ints sum, Words weights, Ints values) {
    return pinned(_mm256_dpbusd_avx_epi32(raw(sum), raw(weights), raw(values)));
  }
  static HUNCH_INLINE Ints dot_pairs(Ints sum, Ints pairs, Ints factors) {
    return pinned(_mm256_dpwssd_avx_epi32(raw(sum), raw(pairs), raw(factors)));
  }

  template <class Block, int kCount>
  static HUNCH_INLINE void sum_run(const Block& block, const std::byte* inputs, int run,
                                   Ints (&sums)[kCount][kStrips]) {
    sum_run_by_dots<Machine>(block, inputs, run, sums);
  }
};

}  // namespace

const QuantizedKernels& quantized_kernels() {
  static constexpr QuantizedKernels kKernels = quantized_kernels_of<Machine>(avx2::quantize);
  return kKernels;
}

}  // namespace hunch::cpu::avx_vnni
