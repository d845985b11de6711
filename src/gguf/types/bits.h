#pragma once

#include <cstdint>
#include <cstring>

// Reading and writing the fields of a block, which need not be aligned.
namespace hunch::gguf {

template <class T>
T read(const uint8_t* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
void write(uint8_t* to, T value) {
  std::memcpy(to, &value, sizeof value);
}

// The `index`-th field of `width` bits, from the low end.
template <class T>
int field(T word, int width, int index) {
  return static_cast<int>(word >> (width * index)) & ((1 << width) - 1);
}

// The commonest packing: byte i has code i in its low half, and code i + count in its high half.
inline void split_nibbles(const uint8_t* __restrict bytes, int count, uint8_t* __restrict codes) {
  for (int i = 0; i < count; ++i) {
    codes[i] = bytes[i] & 15;
    codes[i + count] = bytes[i] >> 4;
  }
}

// Byte i of the result is bit i of `bits`.
inline uint64_t spread_bits(uint8_t bits) {
  constexpr uint64_t kOnes = 0x0101010101010101;
  return (((bits * kOnes) & 0x8040201008040201) + 0x7f * kOnes) >> 7 & kOnes;
}

}  // namespace hunch::gguf
