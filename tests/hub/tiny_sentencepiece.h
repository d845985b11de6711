#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/bytes.h"

// Writes the protocol buffer of a tokenizer.model.
namespace hunch::test {

inline std::string varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

inline std::string integer_field(uint64_t number, int64_t value) { return varint(number << 3) + varint(value); }

inline std::string bytes_field(uint64_t number, std::string_view bytes) {
  return (varint(number << 3 | 2) + varint(bytes.size())).append(bytes);
}

inline std::string piece_field(std::string_view text, float score, int type = 1) {
  std::string piece = bytes_field(1, text) + varint(2 << 3 | 5);
  put(piece, score);
  return bytes_field(1, type == 1 ? piece : piece + integer_field(3, type));
}

// A valid model of 8 pieces. Of two fields with one number the later wins, so a test changes it by appending.
struct TinySentencePiece {
  std::string bytes() const { return pieces + bytes_field(2, trainer) + bytes_field(3, normalizer); }

  std::string pieces = piece_field("<unk>", 0, 2) + piece_field("<s>", 0, 3) + piece_field("</s>", 0, 3) +
                       piece_field("<0x0A>", 0, 6) + piece_field("▁▁", 0, 4) + piece_field("▁a", -1.5f) +
                       piece_field("▁", -2) + piece_field("a", -3);
  std::string trainer = integer_field(3, 2) + integer_field(35, 1);  // BPE, with byte fallback
  std::string normalizer = bytes_field(1, "identity") + bytes_field(2, "") + integer_field(4, 0);
};

}  // namespace hunch::test
