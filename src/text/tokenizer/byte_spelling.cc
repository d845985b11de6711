#include "text/tokenizer/byte_spelling.h"

#include "base/utf8.h"

namespace hunch::text {

using gguf::kLetterOfByte;

void append_spelled_bytes(std::string_view spelling, std::string& bytes) {
  static constexpr auto kByteOfLetter = [] {
    std::array<int, 0x100 + 68> values{};
    values.fill(-1);
    for (int byte = 0; byte < kLetterOfByte.size(); ++byte) values[kLetterOfByte[byte]] = byte;
    return values;
  }();
  while (!spelling.empty()) {
    const utf8::Decoded letter = utf8::decode(spelling);
    if (letter.code_point < kByteOfLetter.size() && kByteOfLetter[letter.code_point] >= 0) {
      bytes += static_cast<char>(kByteOfLetter[letter.code_point]);
    } else {
      bytes += spelling.substr(0, letter.length);
    }
    spelling.remove_prefix(letter.length);
  }
}

}  // namespace hunch::text
