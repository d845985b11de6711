// A text file is refused if it has a zero byte or is not UTF-8. Any other loses only its byte order mark and its CRs.
#include <cassert>

#include "base/text_file.h"
#include "base/utf8.h"
#include "hunch/error.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string bytes(reinterpret_cast<const char*>(data), size);
  const bool is_text = bytes.find('\0') == bytes.npos && hunch::utf8::repair(bytes) == bytes;
  try {
    std::string text = hunch::decode_text(bytes, "input");
    std::string expected = bytes.substr(bytes.starts_with("\ufeff") ? 3 : 0);
    std::erase(text, '\n');
    std::erase_if(expected, [](char byte) { return byte == '\r' || byte == '\n'; });
    assert(is_text && text == expected);
  } catch (const hunch::Error&) {
    assert(!is_text);
  }
  return 0;
}
