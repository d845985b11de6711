#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace hunch::text {

// The general categories L, N, M, P and S of Unicode 15.1, and White_Space. Later assignments are `none`, as in
// llama.cpp, which is why this is a table of our own. scripts/generate_unicode_table.py knows these values.
enum class CharClass : uint8_t { none, letter, digit, mark, punctuation, symbol, whitespace };

CharClass classify(char32_t code_point);

struct Char {
  char32_t code_point : 24;
  CharClass kind : 8;
};

// Removes the first character from `text`, as leniently as llama.cpp: overlong forms and surrogates pass, and each
// byte that starts no well-shaped sequence becomes U+FFFD. So does a value above U+10FFFF.
char32_t take_code_point(std::string_view& text);
std::vector<Char> decode_chars(std::string_view text);

}  // namespace hunch::text
