#include "text/tokenizer/pretokenizer.h"

#include "base/error.h"
#include "text/tokenizer/split_rules.h"
#include "text/tokenizer/word_list.h"

namespace hunch::text {
namespace {

using namespace rules;
using Pass = Pretokenizer::Pass;
using enum Pretokenizer::Trait;

constexpr Rule kContraction = contraction<Case::any>;
constexpr Rule kOneDigit = up_to<1, sets::digit>;
constexpr Rule kThreeDigits = up_to<3, sets::digit>;
constexpr Rule kLetters = led<sets::word_lead, run<sets::letter>>;
constexpr Rule kCasedWord = led<sets::word_lead, cased_word>;
constexpr Rule kWhitespace = first_of<whitespace_to_last_line_break, whitespace>;

template <Set kSigns, Set kTail = sets::line_break>
constexpr Rule kSignsThen = then<led<sets::space, run<kSigns>>, run<kTail>>;

constexpr Pass kGpt2 = scan<contraction<Case::lower>, led<sets::space, run<sets::letter>>,
                            led<sets::space, run<sets::digit>>, led<sets::space, run<sets::other>>, whitespace>;

template <Rule kDigits, Set kTail = sets::line_break>
constexpr Pass kLlama3With = scan<kContraction, kLetters, kDigits, kSignsThen<sets::other, kTail>, kWhitespace>;
constexpr Pass kLlama3 = kLlama3With<kThreeDigits>;
constexpr Pass kQwen2 = kLlama3With<kOneDigit>;
constexpr Pass kQwen35 = scan<kContraction, led<sets::word_lead, run<sets::letter_or_mark>>, kOneDigit,
                              kSignsThen<sets::other_but_mark>, kWhitespace>;

template <Rule kWord, Rule kDigits>
constexpr Pass kCased = scan<kWord, kDigits, kSignsThen<sets::other, sets::line_break_or_slash>, kWhitespace>;

constexpr Rule kDeepSeekWord = first_of<after<sets::ascii_sign, run<sets::ascii_letter>>,
                                        led<sets::deepseek_word_lead, run<sets::letter_or_mark>>>;
constexpr Pass kIdeographs = scan<run<sets::ideograph_or_kana>>;
constexpr Pass kEachLineBreak = scan<up_to<1, sets::line_break>>;
constexpr Pass kEachDigit = scan<kOneDigit>;
constexpr Pass kDigitRuns = scan<run<sets::digit>>;
constexpr Pass kAsciiTriples = scan<exactly<3, sets::ascii_digit>>;
constexpr Pass kBloom = scan<led<sets::space, run<sets::bloom_word>>>;

template <Set kSet>
constexpr Pass kSpacedRuns = scan<led<sets::whitespace, run<kSet>>>;

struct PatternFamily {
  std::string_view names;  // separated by spaces
  Pretokenizer::Passes passes;
  unsigned traits = 0;
};

constexpr PatternFamily kFamilies[] = {
    {"default", {scan<run<sets::default_sign>>, kGpt2, kDigitRuns, kAsciiTriples}, kCleansSpaces},
    {"falcon", {scan<run<sets::falcon_sign>>, kGpt2, kAsciiTriples}, kCleansSpaces},
    {"gpt-2 phi-2 mpt olmo jais exaone4 gigachat a.x-4.0 mellum modern-bert roberta-bpe jina-es jina-de jina-v1-en "
     "jina-v2-es jina-v2-de jina-v2-code",
     {kGpt2},
     kCleansSpaces},
    {"trillion granite-docling", {kGpt2}},
    {"starcoder refact codeshell exaone minerva-7b mellum2", {kEachDigit, kGpt2}, kCleansSpaces},
    {"smollm command-r", {kEachDigit, kGpt2}},

    {"llama-bpe llama3 llama-v3 pixtral lfm2 falcon3 falcon-h1 midm-2.0 jina-v5-nano",
     {kLlama3},
     kWholeWords | kAddsBos | kCleansSpaces},
    {"dbrx smaug-bpe", {kLlama3}, kCleansSpaces},
    {"chatglm-bpe", {kLlama3}, kNoDefaultBos | kCleansSpaces},
    {"glm4 glm5", {kLlama3}, kWholeWords | kNoDefaultBos | kCleansSpaces},
    {"minicpm5", {scan<kThreeDigits>, kLlama3}, kWholeWords | kCleansSpaces},
    {"qwen2 deepseek-r1-qwen kormo f2llmv2 hunyuan solar-open grok-2 bailingmoe bailingmoe2 llada-moe", {kQwen2}},
    {"stablelm2 megrez", {kQwen2}, kCleansSpaces},
    {"laguna", {scan<run<sets::line_feed>>, kQwen2}},
    {"qwen35", {kQwen35}},
    {"seed-coder", {kLlama3With<kOneDigit, sets::nothing>}},
    {"ufakzeka", {scan<kLetters, kOneDigit, kSignsThen<sets::other>, kWhitespace>}},

    {"tekken", {kCased<kCasedWord, kOneDigit>}, kWholeWords | kAddsBos},
    {"gpt-4o llama4 kanana2 talkie minimax-m2", {kCased<then<kCasedWord, kContraction>, kThreeDigits>}},

    {"deepseek-v3 hunyuan-dense hy_v4 joyai-llm",
     {scan<kThreeDigits>, kIdeographs, scan<kDeepSeekWord, kSignsThen<sets::punctuation_or_symbol>, kWhitespace>}},
    {"spark2_5",
     {scan<kThreeDigits>, kIdeographs,
      scan<kDeepSeekWord, kSignsThen<sets::punctuation_or_symbol, sets::nothing>, up_to<1, sets::line_break>,
           whitespace>,
      kEachDigit}},
    {"deepseek-coder",
     {kEachLineBreak, kSpacedRuns<sets::letter>, kSpacedRuns<sets::punctuation>, scan<run<sets::deepseek_wide>>,
      kEachDigit}},
    {"deepseek-llm",
     {kEachLineBreak, kSpacedRuns<sets::deepseek_cased_letter>, kSpacedRuns<sets::deepseek_sign>, trailing_whitespace,
      scan<run<sets::deepseek_wide>>, kDigitRuns}},

    {"bloom gpt3-finnish", {kBloom}, kCleansSpaces},
    {"poro-chat", {kBloom}},
    {"viking", {kBloom, kEachDigit}},

    {"gemma4 granite-embed-multi-311m", {}, kCharacters | kGemma4 | kCleansSpaces},
    {"sarvam-moe", {}, kCharacters},
};

// Recurses once for each pass. A stretch that no rule matches stays together.
void split_piece(Chars piece, std::span<const Pass> passes, const std::function<void(Chars)>& on_word) {
  if (passes.empty() || passes[0] == nullptr) return on_word(piece);
  while (!piece.empty()) {
    const Chars match = passes[0](piece);
    const size_t unmatched = match.data() - piece.data();
    if (unmatched > 0) split_piece(piece.first(unmatched), passes.subspan(1), on_word);
    if (!match.empty()) split_piece(match, passes.subspan(1), on_word);
    piece = piece.subspan(unmatched + match.size());
  }
}

}  // namespace

Pretokenizer Pretokenizer::named(std::string_view name) {
  for (const auto& [names, passes, traits] : kFamilies) {
    if (std::ranges::count(split_at_spaces(names), name) > 0) return {passes, traits};
  }
  fail(ErrorKind::unsupported, "the pre-tokenizer '{}' is not supported", name);
}

void Pretokenizer::split(Chars text, const std::function<void(Chars)>& on_word) const {
  if (!text.empty()) split_piece(text, passes, on_word);
}

}  // namespace hunch::text
