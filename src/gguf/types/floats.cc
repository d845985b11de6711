#include <algorithm>
#include <array>
#include <cmath>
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

template <class Integer>
void widen_integers(const std::byte* row, std::span<float> out) {
  std::copy_n(reinterpret_cast<const Integer*>(row), out.size(), out.begin());
}

template <class Integer>
void encode_integers(std::span<const float> row, std::byte* out) {
  constexpr auto kLimit = static_cast<float>(Integer{1} << (8 * sizeof(Integer) - 2));
  const auto narrow = [=](float id) { return static_cast<Integer>(std::clamp(id, -kLimit, kLimit)); };
  std::ranges::transform(row, reinterpret_cast<Integer*>(out), narrow);
}

// E4M3 has no infinity. Shifted into a half, its number is 256 times too small, subnormals too.
void widen_f8(const std::byte* row, std::span<float> out) {
  static const std::array<float, 256> kNumbers = [] {
    std::array<float, 256> numbers{};
    for (int code = 0; code < 256; ++code)
      numbers[code] = code % 128 == 127 ? NAN : 256 * f16_to_float((code & 128) << 8 | (code & 127) << 7);
    return numbers;
  }();
  std::transform(row, row + out.size(), out.begin(),
                 [](std::byte code) { return kNumbers[std::to_integer<int>(code)]; });
}

}  // namespace

extern const Format kI32{TensorType::i32, "I32", 1, 4, {}, nullptr, widen_integers<int32_t>, encode_integers<int32_t>};
extern const Format kI64{TensorType::i64, "I64", 1, 8, {}, nullptr, widen_integers<int64_t>, encode_integers<int64_t>};
extern const Format kF8{TensorType::f8_e4m3, "F8_E4M3", 1, 1, {}, nullptr, widen_f8};
extern const Format kF32{TensorType::f32, "F32", 1, 4, {}, nullptr, widen_f32, encode_f32};
extern const Format kF16{
    TensorType::f16, "F16", 1, 2, {}, nullptr, widen_halves<f16_to_float>, encode_halves<float_to_f16>};
extern const Format kBf16{
    TensorType::bf16, "BF16", 1, 2, {}, nullptr, widen_halves<bf16_to_float>, encode_halves<float_to_bf16>};

}  // namespace hunch::gguf
