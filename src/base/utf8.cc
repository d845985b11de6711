#include "base/utf8.h"

#include <cstdint>

namespace hunch::utf8 {

Decoded decode(std::string_view text) {
  using enum Decoded::Status;
  const auto lead = static_cast<uint8_t>(text[0]);
  if (lead < 0x80) return {valid, lead, 1};
  if (lead < 0xc2 || lead > 0xf4) return {invalid, kReplacement, 1};

  const int length = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
  // The second byte's range rules out overlong forms, surrogates and values past U+10FFFF.
  uint8_t low = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
  uint8_t high = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
  char32_t code_point = lead & (0x7f >> length);
  for (int i = 1; i < length; ++i) {
    if (i == text.size()) return {incomplete, kReplacement, i};
    const auto byte = static_cast<uint8_t>(text[i]);
    if (byte < low || byte > high) return {invalid, kReplacement, i};
    code_point = code_point << 6 | (byte & 0x3f);
    low = 0x80;
    high = 0xbf;
  }
  return {valid, code_point, length};
}

void append(std::string& text, char32_t code_point) {
  if (code_point < 0x80) {
    text += static_cast<char>(code_point);
    return;
  }
  const int trailing = code_point < 0x800 ? 1 : code_point < 0x10000 ? 2 : 3;
  text += static_cast<char>((0xff80 >> trailing) | (code_point >> (6 * trailing)));
  for (int i = trailing - 1; i >= 0; --i) text += static_cast<char>(0x80 | ((code_point >> (6 * i)) & 0x3f));
}

std::string repair(std::string_view text) {
  std::string repaired;
  repaired.reserve(text.size());
  while (!text.empty()) {
    const Decoded decoded = decode(text);
    append(repaired, decoded.code_point);
    text.remove_prefix(decoded.length);
  }
  return repaired;
}

size_t complete_length(std::string_view text) {
  for (size_t back = 1; back <= 3 && back <= text.size(); ++back) {
    if (decode(text.substr(text.size() - back)).status == Decoded::Status::incomplete) return text.size() - back;
  }
  return text.size();
}

}  // namespace hunch::utf8
