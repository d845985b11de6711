#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/utf8.h"

namespace hunch::text {

// The general categories L, N, M, P and S of Unicode 15.1, and White_Space. Later assignments are `none`, as in
// llama.cpp, which is why this is a table of our own. scripts/generate_unicode_table.py knows these values.
enum class CharClass : uint8_t { none, letter, digit, mark, punctuation, symbol, whitespace };

CharClass classify(char32_t code_point);

// `either` is for marks and for letters without a case.
enum class LetterCase : uint8_t { either, upper, lower };

struct Char {
  char32_t code_point : 22;
  LetterCase letter_case : 2;
  CharClass kind : 8;
};

// Whose view of the characters counts. In llama.cpp's, only ASCII letters have a case.
enum class CharTable { llama_cpp, tokenizers };

// What Hugging Face's tokenizers takes a character for. scripts/generate_tokenizers_table.py knows these fields.
struct CharTraits {
  CharClass kind;
  LetterCase letter_case;
  bool is_word;     // for an added token's single_word
  bool normalizes;  // whether a normal form may change it, move it or join it to another
};

CharTraits traits_in_tokenizers(char32_t code_point);
// What BertNormalizer and BertPreTokenizer of tokenizers take a character for. They know an older Unicode than its
// patterns. scripts/generate_tokenizers_table.py knows these values.
enum class BertClass : uint8_t { other, dropped, nonspacing_mark, punctuation, ideograph };

BertClass class_in_bert(char32_t code_point);

Char describe(char32_t code_point, CharTable table);

// Removes the first character from `text`, as leniently as llama.cpp: surrogates pass, and each other byte that starts
// no valid sequence becomes U+FFFD.
char32_t take_code_point(std::string_view& text);
std::vector<Char> decode_chars(std::string_view text, CharTable table = CharTable::llama_cpp);
// Sets `bytes` to the text of `chars`.
void write_utf8(std::span<const Char> chars, std::string& bytes);

// The last character of `text`, which must not be empty.
utf8::Decoded decode_last(std::string_view text);
size_t leading_whitespace_bytes(std::string_view text);
size_t trailing_whitespace_bytes(std::string_view text);

}  // namespace hunch::text
