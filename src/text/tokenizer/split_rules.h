#pragma once

#include <bit>

#include "text/tokenizer/char_sets.h"
#include "text/tokenizer/pretokenizer.h"

// The parts that pre-tokenizers are made of. A rule gives the length of its match at the start of `rest`, or 0. `rest`
// ends where the piece ends.
namespace hunch::text::rules {

using Set = bool (*)(Char);
using Rule = size_t (*)(Chars rest);

template <Set kSet>
size_t run(Chars rest) {
  size_t length = 0;
  while (length < rest.size() && kSet(rest[length])) ++length;
  return length;
}

template <size_t kMost, Set kSet>
size_t up_to(Chars rest) {
  return run<kSet>(rest.first(std::min(kMost, rest.size())));
}

template <size_t kCount, Set kSet>
size_t exactly(Chars rest) {
  return up_to<kCount, kSet>(rest) == kCount ? kCount : 0;
}

template <size_t kCount, Set kSet>
size_t at_least(Chars rest) {
  const size_t length = run<kSet>(rest);
  return length >= kCount ? length : 0;
}

// A match between an ASCII text and one character.
template <const std::string_view& kBefore, Rule kRule, char32_t kAfter>
size_t framed(Chars rest) {
  const auto same = [](char byte, Char c) { return c.code_point == static_cast<char32_t>(byte); };
  if (rest.size() <= kBefore.size() || !std::equal(kBefore.begin(), kBefore.end(), rest.begin(), same)) return 0;
  const size_t end = kBefore.size() + kRule(rest.subspan(kBefore.size()));
  return end > kBefore.size() && end < rest.size() && rest[end].code_point == kAfter ? end + 1 : 0;
}

// One character of `kLead`, then a match.
template <Set kLead, Rule kRule>
size_t after(Chars rest) {
  const size_t length = rest.size() > 1 && kLead(rest[0]) ? kRule(rest.subspan(1)) : 0;
  return length > 0 ? 1 + length : 0;
}

template <Rule... kRules>
size_t first_of(Chars rest) {
  size_t length = 0;
  static_cast<void>((((length = kRules(rest)) > 0) || ...));
  return length;
}

// A match, with one optional character in front.
template <Set kLead, Rule kRule>
size_t led(Chars rest) {
  return first_of<after<kLead, kRule>, kRule>(rest);
}

// A match, with an optional one after it.
template <Rule kRule, Rule kTail>
size_t then(Chars rest) {
  const size_t length = kRule(rest);
  return length > 0 ? length + kTail(rest.subspan(length)) : 0;
}

// `folded` is Unicode's way to ignore case, under which U+017F is an s too.
enum class Case { lower, any, folded };

template <Case kCase>
size_t contraction(Chars rest) {
  if (rest.empty() || rest[0].code_point != '\'') return 0;
  const auto same = [](char32_t lower, Char c) {
    return c.code_point == lower || (kCase != Case::lower && c.code_point == lower - 'a' + 'A') ||
           (kCase == Case::folded && lower == 's' && c.code_point == 0x17f);
  };
  for (const std::string_view ending : {"s", "t", "re", "ve", "m", "ll", "d"}) {
    if (ending.size() < rest.size() && std::equal(ending.begin(), ending.end(), rest.begin() + 1, same))
      return 1 + ending.size();
  }
  return 0;
}

// Uppers and then lowers. Where none follow, it ends at the last upper that is also a lower, if there is one.
template <Set kUpper, Set kLower>
size_t lower_word(Chars rest) {
  const size_t uppers = run<kUpper>(rest);
  if (const size_t lowers = run<kLower>(rest.subspan(uppers))) return uppers + lowers;
  size_t length = uppers;
  while (length > 0 && !kLower(rest[length - 1])) --length;
  return length;
}

// Words with single spaces between them.
inline size_t phrase(Chars rest) {
  if (rest.empty() || !sets::letter(rest[0])) return 0;
  size_t length = run<sets::letter_or_mark>(rest);
  while (length + 1 < rest.size() && sets::space(rest[length]) && sets::letter(rest[length + 1]))
    length += 1 + run<sets::letter_or_mark>(rest.subspan(length + 1));
  return length;
}

inline size_t whitespace_to_last_line_break(Chars rest) {
  size_t length = run<sets::whitespace>(rest);
  while (length > 0 && !sets::line_break(rest[length - 1])) --length;
  return length;
}

// Leaves the last of several characters to lead the next word.
inline size_t whitespace(Chars rest) {
  const size_t length = run<sets::whitespace>(rest);
  return length > 1 && length < rest.size() ? length - 1 : length;
}

// Spaces, less one that has anything but whitespace after it.
inline size_t loose_spaces(Chars rest) {
  const size_t length = run<sets::space>(rest);
  return length > 0 && length < rest.size() && !sets::whitespace(rest[length]) ? length - 1 : length;
}

// The pass in which, at each position, the first rule that matches wins.
template <Rule... kRules>
Chars scan(Chars piece) {
  for (; !piece.empty(); piece = piece.subspan(1)) {
    if (const size_t length = first_of<kRules...>(piece)) return piece.first(length);
  }
  return piece;
}

// A pass of its own, since trying it at each position would take quadratic time.
inline Chars trailing_whitespace(Chars piece) {
  size_t begin = piece.size();
  while (begin > 0 && sets::whitespace(piece[begin - 1])) --begin;
  return piece.subspan(begin);
}

// Cuts a long run of digits where the rest of it falls into threes.
inline Chars up_to_digit_triples(Chars piece) {
  for (size_t at = 0; at < piece.size();) {
    const size_t digits = run<sets::digit>(piece.subspan(at));
    if (digits > 3 && digits % 3 != 0) return piece.first(at + digits % 3);
    at += std::max<size_t>(digits, 1);
  }
  return piece;
}

// Cuts after each match, and not before it.
template <Rule kRule>
Chars through(Chars piece) {
  const Chars match = scan<kRule>(piece);
  return piece.first(match.data() + match.size() - piece.data());
}

// Cuts before the last whole threes of a run of ASCII digits, unless they start the piece.
inline Chars up_to_ascii_triples(Chars piece) {
  for (size_t at = 0; at < piece.size();) {
    const size_t digits = run<sets::ascii_digit>(piece.subspan(at));
    if (digits >= 3 && at + digits % 3 > 0) return piece.first(at + digits % 3);
    at += std::max<size_t>(digits, 1);
  }
  return piece;
}

// Cuts off three ASCII digits at the piece's start, if more follow.
inline Chars leading_ascii_triple(Chars piece) {
  return exactly<4, sets::ascii_digit>(piece) > 0 ? piece.first(3) : piece;
}

// Cuts a piece of whitespace without line breaks into powers of two.
inline Chars halved_whitespace(Chars piece) {
  const bool is_blank = sets::whitespace(piece.back()) && !sets::line_break(piece.back());
  return is_blank ? piece.first(std::bit_floor(std::min<size_t>(piece.size(), 512))) : piece;
}

}  // namespace hunch::text::rules
