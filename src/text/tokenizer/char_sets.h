#pragma once

#include <algorithm>
#include <span>
#include <string_view>

#include "text/tokenizer/unicode.h"

// The sets of characters that pre-tokenizers tell apart.
namespace hunch::text::sets {

inline bool letter(Char c) { return c.kind == CharClass::letter; }
inline bool digit(Char c) { return c.kind == CharClass::digit; }
inline bool whitespace(Char c) { return c.kind == CharClass::whitespace; }
inline bool punctuation(Char c) { return c.kind == CharClass::punctuation; }
inline bool punctuation_or_symbol(Char c) { return punctuation(c) || c.kind == CharClass::symbol; }
inline bool letter_or_mark(Char c) { return letter(c) || c.kind == CharClass::mark; }
inline bool other(Char c) { return !letter(c) && !digit(c) && !whitespace(c); }
inline bool other_but_mark(Char c) { return other(c) && c.kind != CharClass::mark; }

inline bool nothing(Char /*c*/) { return false; }
inline bool space(Char c) { return c.code_point == ' '; }
inline bool line_feed(Char c) { return c.code_point == '\n'; }
inline bool line_break(Char c) { return c.code_point == '\r' || line_feed(c); }
inline bool line_break_or_slash(Char c) { return line_break(c) || c.code_point == '/'; }
inline bool tab_or_line_feed(Char c) { return c.code_point == '\t' || line_feed(c); }

inline bool ascii_letter(Char c) { return c.code_point < 0x80 && letter(c); }
inline bool ascii_digit(Char c) { return c.code_point < 0x80 && digit(c); }
inline bool ascii_sign(Char c) { return c.code_point < 0x80 && punctuation_or_symbol(c); }
inline bool upper(Char c) { return letter_or_mark(c) && c.letter_case != LetterCase::lower; }
inline bool lower(Char c) { return letter_or_mark(c) && c.letter_case != LetterCase::upper; }
inline bool letter_mark_or_joiner(Char c) {
  return letter_or_mark(c) || c.code_point == 0x200c || c.code_point == 0x200d;
}

inline bool word_lead(Char c) { return !letter(c) && !digit(c) && !line_break(c); }
inline bool deepseek_word_lead(Char c) { return !letter(c) && !punctuation_or_symbol(c) && !line_break(c); }

inline bool falcon_sign(Char c) { return punctuation(c) || ascii_sign(c); }
inline bool default_sign(Char c) { return falcon_sign(c) && c.code_point != '`'; }
inline bool bloom_word(Char c) {
  constexpr std::u32string_view kStops = U"()|.,!?\u2026\u3002\uff0c\u3001\u0964\u06d4\u060c";
  return !whitespace(c) && kStops.find(c.code_point) == kStops.npos;
}

struct Range {
  char32_t first;
  char32_t last;
};

// The ranges are in rising order.
inline bool is_within(std::span<const Range> ranges, Char c) {
  const auto range = std::ranges::lower_bound(ranges, char32_t{c.code_point}, {}, &Range::last);
  return range != ranges.end() && range->first <= c.code_point;
}

template <char32_t kFirst, char32_t kLast>
bool between(Char c) {
  return kFirst <= c.code_point && c.code_point <= kLast;
}

template <bool (*kSet)(Char), bool (*kLeftOut)(Char)>
bool without(Char c) {
  return kSet(c) && !kLeftOut(c);
}

// llama.cpp never finds whitespace in a range.
template <bool (*kSet)(Char)>
inline constexpr auto unless_whitespace = without<kSet, whitespace>;

// The script Han of Unicode 16.0.
inline bool han(Char c) {
  static constexpr Range kRanges[] = {{0x2e80, 0x2e99},   {0x2e9b, 0x2ef3},   {0x2f00, 0x2fd5},   {0x3005, 0x3005},
                                      {0x3007, 0x3007},   {0x3021, 0x3029},   {0x3038, 0x303b},   {0x3400, 0x4dbf},
                                      {0x4e00, 0x9fff},   {0xf900, 0xfa6d},   {0xfa70, 0xfad9},   {0x16fe2, 0x16fe3},
                                      {0x16ff0, 0x16ff1}, {0x20000, 0x2a6df}, {0x2a700, 0x2b739}, {0x2b740, 0x2b81d},
                                      {0x2b820, 0x2cea1}, {0x2ceb0, 0x2ebe0}, {0x2ebf0, 0x2ee5d}, {0x2f800, 0x2fa1d},
                                      {0x30000, 0x3134a}, {0x31350, 0x323af}};
  return c.code_point >= kRanges[0].first && is_within(kRanges, c);
}

// The blocks that llama.cpp takes for that script.
inline bool han_block(Char c) {
  static constexpr Range kRanges[] = {{0x3400, 0x4dbf},   {0x4e00, 0x9fff},   {0xf900, 0xfaff},
                                      {0x20000, 0x2a6df}, {0x2a700, 0x2ebef}, {0x2f800, 0x2fa1f}};
  return c.code_point >= kRanges[0].first && is_within(kRanges, c);
}

inline bool hangul(Char c) { return between<0x3131, 0x318e>(c) || between<0xac00, 0xd7a3>(c); }

inline bool wide_punctuation(Char c) {
  static constexpr Range kRanges[] = {{0x2014, 0x2014}, {0x2018, 0x2019}, {0x201c, 0x201d},
                                      {0x2026, 0x2026}, {0x3001, 0x303f}, {0xfe30, 0xfe4f},
                                      {0xff01, 0xff01}, {0xff0c, 0xff0c}, {0xff1a, 0xff1b}};
  return is_within(kRanges, c);
}

// The scripts of East and Southeast Asia. In llama.cpp the range that should start at U+F900 starts at U+8C48.
inline bool afmoe_script(Char c) {
  static constexpr Range kRanges[] = {{0xe40, 0xeff},   {0x1000, 0x109f}, {0x1100, 0x11ff},
                                      {0x1780, 0x17ff}, {0x2f00, 0x2fdf}, {0x3040, 0x30ff},
                                      {0x3400, 0x4dbf}, {0x4e00, 0xfaff}, {0xff65, 0xff9f}};
  return is_within(kRanges, c);
}

inline bool ideograph_or_kana(Char c) {
  static constexpr Range kRanges[] = {{0x3040, 0x30ff}, {0x4e00, 0x9fa5}};
  return is_within(kRanges, c);
}

inline bool deepseek_wide(Char c) {
  static constexpr Range kRanges[] = {{0x800, 0x9fa5}, {0xac00, 0xd7ff}};
  return is_within(kRanges, c);
}

inline bool deepseek_sign(Char c) {
  static constexpr Range kRanges[] = {{0x21, 0x2f},     {0x3a, 0x7e},     {0x2018, 0x201f},
                                      {0x3000, 0x3002}, {0xff01, 0xff0f}, {0xff1a, 0xff5e}};
  return is_within(kRanges, c);
}

inline bool deepseek_cased_letter(Char c) {
  static constexpr Range kRanges[] = {
      {0x41, 0x5a},       {0x61, 0x7a},       {0xb5, 0xb5},       {0xc0, 0xd6},       {0xd8, 0xf6},
      {0xf8, 0x1ba},      {0x1bc, 0x1bf},     {0x1c4, 0x293},     {0x295, 0x2af},     {0x370, 0x373},
      {0x376, 0x377},     {0x37b, 0x37d},     {0x37f, 0x37f},     {0x386, 0x386},     {0x388, 0x38a},
      {0x38c, 0x38c},     {0x38e, 0x3a1},     {0x3a3, 0x3f5},     {0x3f7, 0x481},     {0x48a, 0x52f},
      {0x531, 0x556},     {0x10a0, 0x10c5},   {0x13a0, 0x13f5},   {0x13f8, 0x13fd},   {0x1c90, 0x1cba},
      {0x1cbd, 0x1cbf},   {0x1d00, 0x1d2b},   {0x1d6b, 0x1d77},   {0x1d79, 0x1d9a},   {0x1e00, 0x1f15},
      {0x1f18, 0x1f1d},   {0x1f20, 0x1f45},   {0x1f48, 0x1f4d},   {0x1f50, 0x1f57},   {0x1f59, 0x1f59},
      {0x1f5b, 0x1f5b},   {0x1f5d, 0x1f5d},   {0x1f5f, 0x1f7d},   {0x1f80, 0x1fb4},   {0x1fb6, 0x1fbc},
      {0x1fbe, 0x1fbe},   {0x1fc2, 0x1fc4},   {0x1fc6, 0x1fcc},   {0x1fd0, 0x1fd3},   {0x1fd6, 0x1fdb},
      {0x1fe0, 0x1fec},   {0x1ff2, 0x1ff4},   {0x1ff6, 0x1ffc},   {0x2102, 0x2102},   {0x2107, 0x2107},
      {0x210a, 0x2113},   {0x2115, 0x2115},   {0x2119, 0x211d},   {0x2124, 0x2124},   {0x2126, 0x2126},
      {0x2128, 0x2128},   {0x212a, 0x212d},   {0x212f, 0x2134},   {0x2139, 0x2139},   {0x213c, 0x213f},
      {0x2145, 0x2149},   {0x214e, 0x214e},   {0x2183, 0x2184},   {0x2c00, 0x2c7b},   {0x2c7e, 0x2ce4},
      {0x2ceb, 0x2cee},   {0x2cf2, 0x2cf3},   {0xa640, 0xa66d},   {0xa680, 0xa69b},   {0xa722, 0xa76f},
      {0xa771, 0xa787},   {0xa78b, 0xa78e},   {0xab70, 0xabbf},   {0xfb00, 0xfb06},   {0xfb13, 0xfb17},
      {0xff21, 0xff3a},   {0xff41, 0xff5a},   {0x10400, 0x1044f}, {0x104b0, 0x104d3}, {0x104d8, 0x104fb},
      {0x10c80, 0x10cb2}, {0x10cc0, 0x10cf2}, {0x118a0, 0x118df}, {0x1e900, 0x1e943}};
  return is_within(kRanges, c);
}

}  // namespace hunch::text::sets
