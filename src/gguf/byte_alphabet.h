#pragma once

#include <array>
#include <string>
#include <string_view>

#include "base/utf8.h"

namespace hunch::gguf {

// A printable Latin-1 byte stands for itself, and the other 68 take U+0100 onward.
inline constexpr auto kLetterOfByte = [] {
  std::array<char32_t, 256> letters{};
  char32_t next = 0x100;
  for (char32_t byte = 0; byte < letters.size(); ++byte) {
    const bool printable = (byte >= 0x21 && byte <= 0x7e) || (byte >= 0xa1 && byte != 0xad);
    letters[byte] = printable ? byte : next++;
  }
  return letters;
}();

// Writes bytes in GPT-2's printable alphabet, as byte-level vocabularies do: " a" is "Ġa".
inline std::string spell_bytes(std::string_view bytes) {
  std::string spelling;
  for (const char byte : bytes) utf8::append(spelling, kLetterOfByte[static_cast<uint8_t>(byte)]);
  return spelling;
}

}  // namespace hunch::gguf
