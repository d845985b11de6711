#include <algorithm>
#include <cstring>

#include "base/half.h"
#include "gguf/tensor_type.h"

namespace hunch::gguf {
namespace {

void widen_f32(const std::byte* row, std::span<float> out) { std::memcpy(out.data(), row, out.size_bytes()); }
void encode_f32(std::span<const float> row, std::byte* out) { std::memcpy(out, row.data(), row.size_bytes()); }

template <float (*widen)(uint16_t)>
void widen_halves(const std::byte* row, std::span<float> out) {
  const auto* halves = reinterpret_cast<const uint16_t*>(row);
  std::transform(halves, halves + out.size(), out.begin(), widen);
}

template <uint16_t (*narrow)(float)>
void encode_halves(std::span<const float> row, std::byte* out) {
  std::transform(row.begin(), row.end(), reinterpret_cast<uint16_t*>(out), narrow);
}

void widen_i64(const std::byte* row, std::span<float> out) {
  std::copy_n(reinterpret_cast<const int64_t*>(row), out.size(), out.begin());
}

void encode_i64(std::span<const float> row, std::byte* out) {
  const auto narrow = [](float id) { return static_cast<int64_t>(std::clamp(id, -0x1p62f, 0x1p62f)); };
  std::ranges::transform(row, reinterpret_cast<int64_t*>(out), narrow);
}

}  // namespace

extern const Format kI64{TensorType::i64, "I64", 1, 8, {}, nullptr, widen_i64, encode_i64};
extern const Format kF32{TensorType::f32, "F32", 1, 4, {}, nullptr, widen_f32, encode_f32};
extern const Format kF16{
    TensorType::f16, "F16", 1, 2, {}, nullptr, widen_halves<f16_to_float>, encode_halves<float_to_f16>};
extern const Format kBf16{
    TensorType::bf16, "BF16", 1, 2, {}, nullptr, widen_halves<bf16_to_float>, encode_halves<float_to_bf16>};

}  // namespace hunch::gguf
