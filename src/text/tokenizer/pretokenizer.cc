#include "text/tokenizer/pretokenizer.h"

#include "base/error.h"
#include "text/tokenizer/passes.h"
#include "text/tokenizer/word_list.h"

namespace hunch::text {
namespace {

using namespace rules;
using enum Pretokenizer::Trait;

constexpr Pass kLlama3 = kLlama3With<kContraction, kThreeDigits>;
constexpr Pass kQwen2 = kLlama3With<kContraction, kOneDigit>;
constexpr Pass kTekken = kCased<kCasedWord, kOneDigit>;
constexpr Pass kGpt4o = kCased<then<kCasedWord, kContraction>, kThreeDigits>;
constexpr Pass kWide = scan<run<sets::unless_whitespace<sets::deepseek_wide>>>;
// What llama.cpp makes of a cased word where it has no pattern of its own for one.
constexpr Rule kCaselessWord = then<led<sets::word_lead, run<sets::letter_or_mark>>, kContraction>;
constexpr Rule kKimiWord = then<led<sets::word_lead, run<sets::without<sets::letter, sets::han_block>>>, kContraction>;
constexpr std::string_view kSentinelStart = "<sentinel:", kImageCodeStart = "IMGIMG";

struct PatternFamily {
  std::string_view names;  // separated by spaces
  Pretokenizer::Passes passes;
  unsigned traits = 0;
};

constexpr PatternFamily kFamilies[] = {
    {"default", {scan<run<sets::default_sign>>, kGpt2, kDigitRuns, kAsciiTriples}, kCleansSpaces},
    {"falcon", {scan<run<sets::falcon_sign>>, kGpt2, kAsciiTriples}, kCleansSpaces},
    {"gpt-2 phi-2 mpt olmo jais gigachat a.x-4.0 mellum modern-bert roberta-bpe jina-es jina-de jina-v1-en "
     "jina-v2-es jina-v2-de jina-v2-code",
     {kGpt2},
     kCleansSpaces},
    {"trillion granite-docling exaone4", {kGpt2}},
    {"starcoder refact codeshell exaone minerva-7b", {kEachDigit, kGpt2}, kCleansSpaces},
    {"smollm command-r mellum2", {kEachDigit, kGpt2}},

    {"llama-bpe llama3 llama-v3 falcon3 falcon-h1 midm-2.0 jina-v5-nano",
     {kLlama3},
     kWholeWords | kAddsBos | kCleansSpaces},
    {"lfm2", {kLlama3}, kWholeWords | kAddsBos},
    {"smaug-bpe", {kLlama3}, kCleansSpaces},
    {"dbrx", {kLlama3}},
    {"chatglm-bpe", {kLlama3}, kNoDefaultBos},
    {"glm4 glm5", {kLlama3}, kWholeWords | kNoDefaultBos},
    {"minicpm5", {scan<kThreeDigits>, kLlama3}, kWholeWords},
    {"qwen2 deepseek-r1-qwen kormo f2llmv2 domyn-edge hunyuan solar-open grok-2 bailingmoe bailingmoe2 llada-moe",
     {kQwen2}},
    {"stablelm2 megrez", {kQwen2}, kCleansSpaces},
    {"laguna", {scan<run<sets::line_feed>>, kQwen2}},
    {"qwen35", {kQwen35With<kContraction>}},
    {"k2-horizon",
     {scan<kContraction, led<sets::word_lead, run<sets::letter_mark_or_joiner>>, kThreeDigits, kSignsThen<sets::other>,
           kWhitespace>}},
    {"seed-coder", {kLlama3With<kContraction, kOneDigit, sets::nothing>}},
    {"ufakzeka", {kWithoutContractions}},
    {"jais-2", {kLlama3, halved_whitespace}, kCleansSpaces},
    {"exaone-moe", {kExaoneMoeWith<kContraction>}, kCleansSpaces},
    {"kimi-k2", {kKimiWith<sets::han_block, kKimiWord>}},

    {"tekken pixtral", {kTekken}, kWholeWords | kAddsBos},
    {"nemotron-3.5-embed", {kTekken}, kWholeWords | kAddsBos | kCleansSpaces | kDropsNonJoiners},
    {"tekken-num3", {up_to_digit_triples, kCased<kCasedWord, kThreeDigits>}, kWholeWords | kAddsBos},
    {"gpt-4o llama4 kanana2 talkie minimax-m2", {kGpt4o}},
    {"inkling2", {kGpt4o}, kWholeWords | kNoDefaultBos},
    {"granite-embed-multi-97m", {kGpt4o}, kWholeWords},
    {"tiny_aya cohere2moe", {up_to_digit_triples, kCased<kCaselessWord, kThreeDigits>}},
    {"youtu", {kEastAsianRuns, kCased<kCaselessWord, kOneDigit>}, kWholeWords},

    {"deepseek-v3 hunyuan-dense hy_v4 joyai-llm", {scan<kThreeDigits>, kIdeographs, kDeepSeekV3}},
    {"flint", {scan<kThreeDigits>, kIdeographs, kWordsAndSigns<kCaselessWord>}, kStopsAtRoles},
    {"afmoe", {up_to_digit_triples, through<kThreeDigits>, scan<run<sets::afmoe_script>>, kDeepSeekV3}},
    {"spark2_5",
     {scan<kThreeDigits>, kIdeographs,
      scan<kDeepSeekWord, kSignsThen<sets::punctuation_or_symbol, sets::nothing>, up_to<1, sets::line_break>,
           whitespace>,
      kEachDigit}},
    {"deepseek-coder", {kEachLineBreak, kSpacedRuns<sets::letter>, kSpacedRuns<sets::punctuation>, kWide, kEachDigit}},
    {"deepseek-llm",
     {kEachLineBreak, kSpacedRuns<sets::deepseek_cased_letter>,
      kSpacedRuns<sets::unless_whitespace<sets::deepseek_sign>>, trailing_whitespace, kWide, kDigitRuns}},

    {"bloom gpt3-finnish", {kBloom}, kCleansSpaces},
    {"poro-chat", {kBloom}},
    {"viking", {kBloom, kEachDigit}},

    {"superbpe", {kDigitRuns, up_to_ascii_triples, leading_ascii_triple}},
    {"zonos3", {kZonos3}},
    {"chameleon",
     {scan<framed<kSentinelStart, run<sets::ascii_digit>, '>'>>,
      scan<framed<kImageCodeStart, up_to<4, sets::between<'A', 'I'>>, 'Z'>>,
      scan<up_to<1, sets::tab_or_line_feed>, exactly<4, sets::space>, exactly<2, sets::space>>, kEachDigit,
      scan<up_to<1, sets::falcon_sign>>, kGpt2},
     kAddsBos},

    {"gemma4 granite-embed-multi-311m", {}, kCharacters | kGemma4},
    {"sarvam-moe", {}, kCharacters},
    {"domyn-small", {}, kCharacters | kCleansSpaces},
};

// Recurses once for each pass.
void split_piece(Chars piece, std::span<const Pass> passes, const std::function<void(Chars)>& on_word) {
  if (passes.empty() || passes[0] == nullptr) return on_word(piece);
  for_each_part(piece, passes[0], [&](Chars part) { split_piece(part, passes.subspan(1), on_word); });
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
