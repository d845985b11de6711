#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

namespace hunch::gguf {

// GGUF's ids. A file may hold any other value; see `find_format`.
enum class TensorType : uint32_t { f32 = 0, f16 = 1, q4_0 = 2, q8_0 = 8, bf16 = 30 };

inline constexpr int kQuantBlock = 32;  // weights in a block of Q8_0 or Q4_0

// weight i = scale * values[i]
struct BlockQ8_0 {
  uint16_t scale;  // f16
  int8_t values[kQuantBlock];
};

// weight i = scale * (nibble i - 8). Byte j holds nibble j in its low half and nibble j + 16 in its high half.
struct BlockQ4_0 {
  uint16_t scale;  // f16
  uint8_t nibbles[kQuantBlock / 2];

  int nibble(int i) const { return i < 16 ? nibbles[i] & 15 : nibbles[i - 16] >> 4; }
};

// How one tensor type stores a row. Rows are whole blocks, and are aligned as their blocks need.
struct Format {
  int block_weights;
  int block_bytes;
  void (*decode)(const std::byte* row, std::span<float> out);
  void (*encode)(std::span<const float> row, std::byte* out);

  size_t row_bytes(size_t width) const { return width / block_weights * block_bytes; }
};

// Null for a type that hunch cannot read.
const Format* find_format(TensorType type);
// `type` must be one that hunch reads.
const Format& format_of(TensorType type);

// "Q8_0", or "type 99" for an id that GGUF does not define.
std::string type_name(TensorType type);

}  // namespace hunch::gguf
