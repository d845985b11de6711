#pragma once

#include <string>
#include <string_view>

#include "gguf/byte_alphabet.h"

namespace hunch::text {

using gguf::spell_bytes;

// Undoes `spell_bytes`. A character outside its alphabet stays as it is, since added tokens may be stored as plain
// text.
void append_spelled_bytes(std::string_view spelling, std::string& bytes);

}  // namespace hunch::text
