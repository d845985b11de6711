#include "text/tokenizer/byte_spelling.h"

#include "base/utf8.h"

namespace hunch::text {

std::string spell_bytes(std::string_view bytes) {
  std::string spelling;
  for (const char byte : bytes) utf8::append(spelling, kLetterOfByte[static_cast<uint8_t>(byte)]);
  return spelling;
}

}  // namespace hunch::text
