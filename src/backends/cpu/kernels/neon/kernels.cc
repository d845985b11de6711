#include "backends/cpu/kernels/kernels.h"

#include "backends/cpu/kernels/float_kernels.h"
#include "backends/cpu/kernels/neon/machine.h"
#include "backends/cpu/kernels/quantized_tile.h"

namespace hunch::cpu::neon {
namespace {

struct Machine : Registers<Machine> {};

// Rounds 16 values to nearest even, and saturates to int8.
HUNCH_INLINE int8x16_t round_to_bytes(const Vector& x, float factor) {
  const auto quarter = [&](int i) { return vqmovn_s32(vcvtnq_s32_f32(x[i] * factor)); };
  return vcombine_s8(vqmovn_s16(vcombine_s16(quarter(0), quarter(1))),
                     vqmovn_s16(vcombine_s16(quarter(2), quarter(3))));
}

HUNCH_INLINE int8x16_t quantize_half(const Vector& x, float factor, bool limits_pairs) {
  const int8x16_t values = round_to_bytes(x, factor);
  if (!limits_pairs) return values;
  const uint16x8_t is_over = vcgtq_s16(vabsq_s16(vpaddlq_s8(values)), vdupq_n_s16(contract::kPairLimit));
  const int8x16_t halves = vminq_s8(round_to_bytes(x, factor * 0.5f), vdupq_n_s8(63));
  return vbslq_s8(vreinterpretq_u8_u16(is_over), vaddq_s8(halves, halves), values);
}

}  // namespace

// scalar::quantize. The runs need no start.
void quantize(const InputFormat& format, const float* row, int blocks, std::byte* out, size_t stride) {
  for (int index = 0; index < blocks; ++index, row += contract::kBlock, out += stride) {
    const Vector x[2] = {Vector::load(row), Vector::load(row + 16)};
    const float highest = max(x[0], x[1]).largest();
    const float deepest = max(Vector::all(0) - x[0], Vector::all(0) - x[1]).largest();
    const float extreme = highest > deepest ? highest : -deepest;
    const bool is_zero = __builtin_fabsf(extreme) <= contract::kTinyActivation;

    auto* block = reinterpret_cast<InputBlock*>(out);
    block->scale = is_zero ? 0 : extreme / -128;
    int sums[2];
    HUNCH_UNROLL
    for (int half = 0; half < 2; ++half) {
      const int8x16_t values = quantize_half(x[half], is_zero ? 0 : -128 / extreme, format.limits_pairs);
      vst1q_s8(block->values + 16 * half, values);
      sums[half] = vaddlvq_s8(values);
    }
    block->runs[0].total = block->scale * static_cast<float>(format.run == 16 ? sums[0] : sums[0] + sums[1]);
    block->runs[1].total = block->scale * static_cast<float>(sums[1]);
  }
}

const Kernels& kernels() {
  static constexpr Kernels kKernels = FloatKernels<Vector>::with(quantized_kernels_of<Machine>(quantize));
  return kKernels;
}

}  // namespace hunch::cpu::neon
