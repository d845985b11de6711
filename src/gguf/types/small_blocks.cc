// Blocks of 32 weights: an f16 scale, an f16 minimum in the _1 types, 32 fifth bits in the Q5 types, and the codes.

#include <algorithm>
#include <cmath>

#include "base/half.h"
#include "gguf/tensor_type.h"
#include "gguf/types/bits.h"
#include "gguf/types/fitting.h"

namespace hunch::gguf {
namespace {

void split_q8_0(const uint8_t* __restrict block, Codes* __restrict out) {
  *out = {.scale = read<uint16_t>(block)};
  for (int i = 0; i < kQuantBlock; ++i) out->codes[i] = block[2 + i] ^ 0x80;
}

template <int kBits, bool kHasMinimum>
void split_small(const uint8_t* block, Codes* out) {
  *out = {.scale = read<uint16_t>(block), .minimum = kHasMinimum ? read<uint16_t>(block + 2) : uint16_t{0}};
  const uint8_t* fifth_bits = block + (kHasMinimum ? 4 : 2);
  split_nibbles(fifth_bits + (kBits == 5 ? 4 : 0), 16, out->codes);
  for (int i = 0; i < 4 && kBits == 5; ++i)
    write(out->codes + 8 * i, read<uint64_t>(out->codes + 8 * i) | spread_bits(fifth_bits[i]) << 4);
}

// Truncates to an integer within the range. NaN gives `low`.
int truncate_within(float value, float low, float high) {
  return static_cast<int>(value > low ? std::min(value, high) : low);
}

// The encoders round as llama.cpp's do, so a converted file holds the same weights as one from its tools.
void encode_q8_0(std::span<const float> row, std::byte* out) {
  constexpr float kJustBelowHalf = 0x1.fffffep-2f;  // adding it and truncating rounds halves away from zero
  auto* block = reinterpret_cast<uint8_t*>(out);
  for (size_t first = 0; first < row.size(); first += kQuantBlock, block += 34) {
    const float scale = std::fabs(extreme(row.subspan(first, kQuantBlock))) / 127;
    const float factor = inverse(scale);
    write(block, float_to_f16(scale));
    for (int i = 0; i < kQuantBlock; ++i) {
      const float value = row[first + i] * factor;
      block[2 + i] = truncate_within(value + std::copysign(kJustBelowHalf, value), -127, 127);
    }
  }
}

template <int kBits>
void encode_small(std::span<const float> row, std::byte* out) {
  constexpr float kOffset = 1 << (kBits - 1);
  auto* block = reinterpret_cast<uint8_t*>(out);
  for (size_t first = 0; first < row.size(); first += kQuantBlock, block += 2 + 4 * kBits) {
    // The extreme value gets the lowest level, which has no opposite.
    const float scale = extreme(row.subspan(first, kQuantBlock)) / -kOffset;
    const float factor = inverse(scale);
    const auto code = [&](int i) {
      return truncate_within(row[first + i] * factor + (kOffset + 0.5f), 0, 2 * kOffset - 1);
    };
    write(block, float_to_f16(scale));
    for (int i = 0; i < 16; ++i) block[(kBits == 5 ? 6 : 2) + i] = (code(i) & 15) | code(i + 16) << 4;
    if constexpr (kBits == 5) {
      uint32_t fifth_bits = 0;
      for (int i = 0; i < kQuantBlock; ++i) fifth_bits |= static_cast<uint32_t>(code(i) >> 4) << i;
      write(block + 2, fifth_bits);
    }
  }
}

}  // namespace

extern const Format kQ8_0{TensorType::q8_0, "Q8_0", 32, 34, CodingId::q8_0, split_q8_0, nullptr, encode_q8_0};
extern const Format kQ4_0{TensorType::q4_0, "Q4_0",         32, 18, CodingId::q4_0, split_small<4, false>,
                          nullptr,          encode_small<4>};
extern const Format kQ4_1{TensorType::q4_1, "Q4_1", 32, 20, CodingId::q4_1, split_small<4, true>};
extern const Format kQ5_0{TensorType::q5_0, "Q5_0",         32, 22, CodingId::q5_0, split_small<5, false>,
                          nullptr,          encode_small<5>};
extern const Format kQ5_1{TensorType::q5_1, "Q5_1", 32, 24, CodingId::q5_1, split_small<5, true>};

}  // namespace hunch::gguf
