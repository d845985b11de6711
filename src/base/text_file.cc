#include "base/text_file.h"

#include <algorithm>
#include <cstdint>

#include "base/error.h"
#include "base/utf8.h"

namespace hunch {
namespace {

// How many bytes at the start are valid UTF-8.
size_t utf8_prefix_length(std::string_view bytes) {
  size_t length = 0;
  while (length < bytes.size()) {
    const utf8::Decoded decoded = utf8::decode(bytes.substr(length));
    if (decoded.status != utf8::Decoded::Status::valid) break;
    length += decoded.length;
  }
  return length;
}

}  // namespace

void expect_utf8_text(std::string_view bytes, std::string_view source) {
  // A zero byte is valid UTF-8, but only binary data and UTF-16 have any.
  const size_t end = utf8_prefix_length(bytes.substr(0, bytes.find('\0')));
  if (end == bytes.size()) return;
  fail(ErrorKind::bad_file,
       "{}, line {}: this is not UTF-8 text, since it has the byte 0x{:02x}; if it is in another encoding, such as "
       "UTF-16 or Latin-1, save the file as UTF-8",
       source, std::ranges::count(bytes.substr(0, end), '\n') + 1, static_cast<uint8_t>(bytes[end]));
}

std::string decode_text(std::string_view bytes, std::string_view source) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  expect_utf8_text(bytes, source);
  if (bytes.starts_with(kByteOrderMark)) bytes.remove_prefix(kByteOrderMark.size());
  std::string text;
  text.reserve(bytes.size());
  for (size_t i = 0; i < bytes.size(); ++i) {
    if (bytes[i] != '\r') {
      text += bytes[i];
    } else if (!bytes.substr(i).starts_with("\r\n")) {
      text += '\n';
    }
  }
  return text;
}

}  // namespace hunch
