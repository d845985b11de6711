#pragma once

#include "text/tokenizer/split_rules.h"

// The passes that both llama.cpp's pre-tokenizers and those of tokenizer.json are made of.
namespace hunch::text::rules {

using Pass = Pretokenizer::Pass;

inline constexpr Rule kContraction = contraction<Case::any>;
inline constexpr Rule kOneDigit = up_to<1, sets::digit>;
inline constexpr Rule kThreeDigits = up_to<3, sets::digit>;
inline constexpr Rule kLetters = led<sets::word_lead, run<sets::letter>>;
inline constexpr Rule kWhitespace = first_of<whitespace_to_last_line_break, whitespace>;

template <Set kUpper, Set kLower>
inline constexpr Rule kCasedWordOf =
    first_of<led<sets::word_lead, lower_word<kUpper, kLower>>, led<sets::word_lead, run<kUpper>>>;
inline constexpr Rule kCasedWord = kCasedWordOf<sets::upper, sets::lower>;

template <Set kSigns, Set kTail = sets::line_break>
inline constexpr Rule kSignsThen = then<led<sets::space, run<kSigns>>, run<kTail>>;

inline constexpr Pass kGpt2 = scan<contraction<Case::lower>, led<sets::space, run<sets::letter>>,
                                   led<sets::space, run<sets::digit>>, led<sets::space, run<sets::other>>, whitespace>;

template <Rule kEnding, Rule kDigits, Set kTail = sets::line_break>
inline constexpr Pass kLlama3With = scan<kEnding, kLetters, kDigits, kSignsThen<sets::other, kTail>, kWhitespace>;

template <Rule kEnding>
inline constexpr Pass kQwen35With = scan<kEnding, led<sets::word_lead, run<sets::letter_or_mark>>, kOneDigit,
                                         kSignsThen<sets::other_but_mark>, kWhitespace>;

template <Rule kWord, Rule kDigits>
inline constexpr Pass kCased = scan<kWord, kDigits, kSignsThen<sets::other, sets::line_break_or_slash>, kWhitespace>;

template <Set kHan, Rule kWord>
inline constexpr Pass kKimiWith = scan<run<kHan>, kWord, kThreeDigits, kSignsThen<sets::other>, kWhitespace>;

template <Rule kEnding>
inline constexpr Pass kExaoneMoeWith =
    scan<kEnding, led<sets::word_lead, phrase>, kOneDigit,
         then<led<sets::space, run<sets::other>>, up_to<1, sets::line_break_or_slash>>, kWhitespace>;

template <Rule kWord>
inline constexpr Pass kWordsAndSigns = scan<kWord, kSignsThen<sets::punctuation_or_symbol>, kWhitespace>;

inline constexpr Pass kBloom = scan<led<sets::space, run<sets::bloom_word>>>;
inline constexpr Pass kWithoutContractions = scan<kLetters, kOneDigit, kSignsThen<sets::other>, kWhitespace>;
inline constexpr Pass kEastAsianRuns = scan<run<sets::hangul>, run<sets::wide_punctuation>,
                                            run<sets::between<0x3105, 0x312f>>, run<sets::ideograph_or_kana>>;
inline constexpr Pass kZonos3 =
    scan<kThreeDigits, then<led<sets::space, at_least<2, sets::other>>, run<sets::line_break_or_slash>>, loose_spaces>;

inline constexpr Rule kDeepSeekWord = first_of<after<sets::ascii_sign, run<sets::ascii_letter>>,
                                               led<sets::deepseek_word_lead, run<sets::letter_or_mark>>>;
inline constexpr Pass kDeepSeekV3 = kWordsAndSigns<kDeepSeekWord>;
inline constexpr Pass kIdeographs = scan<run<sets::ideograph_or_kana>>;
inline constexpr Pass kEachLineBreak = scan<up_to<1, sets::line_break>>;
inline constexpr Pass kEachDigit = scan<kOneDigit>;
inline constexpr Pass kDigitRuns = scan<run<sets::digit>>;
inline constexpr Pass kAsciiTriples = scan<exactly<3, sets::ascii_digit>>;

template <Set kSet>
inline constexpr Pass kSpacedRuns = scan<led<sets::whitespace, run<kSet>>>;

// Visits each match in order, and each stretch between two, which stays together.
template <class Visit>
void for_each_part(Chars piece, Pass pass, const Visit& visit) {
  while (!piece.empty()) {
    const Chars match = pass(piece);
    const size_t unmatched = match.data() - piece.data();
    if (unmatched > 0) visit(piece.first(unmatched));
    if (!match.empty()) visit(match);
    piece = piece.subspan(unmatched + match.size());
  }
}

}  // namespace hunch::text::rules
