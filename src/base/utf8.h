#pragma once

#include <string>
#include <string_view>

namespace hunch::utf8 {

inline constexpr char32_t kReplacement = 0xfffd;

struct Decoded {
  enum class Status { valid, invalid, incomplete };
  Status status;
  char32_t code_point;  // kReplacement unless valid
  int length;           // the bytes consumed, at least 1; when not valid, the longest start of a valid sequence
};

// Decodes the first character of `text`, which must not be empty. Overlong forms and surrogates are invalid.
// `incomplete` means that `text` ends inside a character.
Decoded decode(std::string_view text);

void append(std::string& text, char32_t code_point);

// Replaces each broken sequence with U+FFFD.
std::string repair(std::string_view text);

// The length of `text` without the unfinished character at its end, if it has one.
size_t complete_length(std::string_view text);

}  // namespace hunch::utf8
