#include "text/tokenizer/word_splitter.h"

#include <algorithm>
#include <string>

#include "base/error.h"
#include "gguf/tokenizer_keys.h"
#include "text/tokenizer/byte_spelling.h"
#include "text/tokenizer/passes.h"

namespace hunch::text {
namespace {

using namespace rules;

constexpr size_t kMaxSplitterSteps = 192;  // the converter takes 64, and may write three for one
constexpr char32_t kSpaceMarkCode = U'\u2581';
constexpr Rule kFoldedContraction = contraction<Case::folded>;
constexpr Rule kFoldedCasedWord = then<kCasedWord, kFoldedContraction>;
constexpr Rule kWordWithoutHan =
    then<kCasedWordOf<sets::without<sets::upper, sets::han>, sets::without<sets::lower, sets::han>>,
         kFoldedContraction>;

Char tokenizers_char(char32_t code_point) { return describe(code_point, CharTable::tokenizers); }

std::vector<Char> as_spelled_bytes(Chars piece, bool /*starts_text*/) {
  std::string bytes;
  write_utf8(piece, bytes);
  return decode_chars(spell_bytes(bytes), CharTable::tokenizers);
}

std::vector<Char> with_space_marks(Chars piece, bool /*starts_text*/) {
  std::vector<Char> marked(piece.begin(), piece.end());
  std::ranges::replace_if(marked, sets::space, tokenizers_char(kSpaceMarkCode));
  return marked;
}

template <char32_t kPrefix, bool kOnlyAtStart>
std::vector<Char> with_prefix(Chars piece, bool starts_text) {
  std::vector<Char> longer;
  if (piece[0].code_point != kPrefix && (starts_text || !kOnlyAtStart)) longer.push_back(tokenizers_char(kPrefix));
  longer.insert(longer.end(), piece.begin(), piece.end());
  return longer;
}

Chars up_to_next_space_mark(Chars piece) {
  const auto next = std::find_if(piece.begin() + 1, piece.end(), [](Char c) { return c.code_point == kSpaceMarkCode; });
  return piece.first(next - piece.begin());
}

bool is_blank(Char c) { return c.kind == CharClass::whitespace; }

Chars first_unspaced_run(Chars piece) {
  const auto begin = std::ranges::find_if_not(piece, is_blank);
  return {begin, std::find_if(begin, piece.end(), is_blank)};
}

// A punctuation mark is a word by itself.
Chars first_bert_word(Chars piece) {
  const auto begin = std::ranges::find_if_not(piece, is_blank);
  const auto end = std::find_if(
      begin, piece.end(), [](Char c) { return is_blank(c) || class_in_bert(c.code_point) == BertClass::punctuation; });
  return {begin, end == begin && end != piece.end() ? end + 1 : end};
}

std::span<const std::string> step_names(const gguf::Metadata& metadata) {
  const auto* names = metadata.strings(gguf::tokenizer_keys::kPreTokenizer);
  return names != nullptr ? *names : std::span<const std::string>();
}

// hub/convert/pre_tokenizer.cc has the pattern of each. Stored files hold these names, so a name keeps its meaning.
constexpr WordSplitter::Step kSplitterSteps[] = {
    {"gpt-2", kGpt2},
    {"llama3", kLlama3With<kFoldedContraction, kThreeDigits>},
    {"qwen2", kLlama3With<kFoldedContraction, kOneDigit>},
    {"qwen35", kQwen35With<kFoldedContraction>},
    {"tekken", kCased<kCasedWord, kOneDigit>},
    {"gpt-4o", kCased<kFoldedCasedWord, kThreeDigits>},
    {"kimi-k2", kKimiWith<sets::han, kWordWithoutHan>},
    {"minicpm5", kLlama3With<kFoldedContraction, run<sets::digit>>},
    {"seed-coder", kLlama3With<kFoldedContraction, kOneDigit, sets::nothing>},
    {"ufakzeka", kWithoutContractions},
    {"exaone-moe", kExaoneMoeWith<kFoldedContraction>},
    {"youtu", kCased<kFoldedCasedWord, kOneDigit>},
    {"flint", kWordsAndSigns<kFoldedCasedWord>},
    {"bloom", kBloom},
    {"zonos3", kZonos3},
    {"halved-whitespace", halved_whitespace},
    {"east-asian-runs", kEastAsianRuns},
    {"deepseek-v3", kDeepSeekV3},
    {"digit", kEachDigit},
    {"three-digits", scan<kThreeDigits>},
    {"digits", kDigitRuns},
    {"ascii-triples", kAsciiTriples},
    {"line-break", kEachLineBreak},
    {"ideographs", kIdeographs},
    {"wide", scan<run<sets::deepseek_wide>>},
    {"sign", scan<up_to<1, sets::falcon_sign>>},
    {"signs", scan<run<sets::falcon_sign>>},
    {"spaced-letters", kSpacedRuns<sets::letter>},
    {"spaced-cased-letters", kSpacedRuns<sets::deepseek_cased_letter>},
    {"spaced-punctuation", kSpacedRuns<sets::punctuation>},
    {"spaced-signs", kSpacedRuns<sets::deepseek_sign>},
    {"trailing-whitespace", trailing_whitespace},
    {"split-at-marks", up_to_next_space_mark},
    {"between-whitespace", first_unspaced_run, nullptr, true},
    {"bert-words", first_bert_word, nullptr, true},
    {"bytes", nullptr, as_spelled_bytes},
    {"prefix-space", nullptr, with_prefix<U' ', false>},
    {"mark-spaces", nullptr, with_space_marks},
    {"prefix-mark", nullptr, with_prefix<kSpaceMarkCode, false>},
    {"prefix-mark-first", nullptr, with_prefix<kSpaceMarkCode, true>},
};

// Recurses once for each step.
template <class Visit>
void apply_steps(std::span<const WordSplitter::Step> steps, Chars piece, bool starts_text, const Visit& on_word) {
  if (steps.empty()) return on_word(piece);
  if (steps[0].change != nullptr)
    return apply_steps(steps.subspan(1), steps[0].change(piece, starts_text), starts_text, on_word);
  for_each_part(piece, steps[0].split, [&](Chars part) {
    if (steps[0].drops_whitespace && is_blank(part[0])) return;
    apply_steps(steps.subspan(1), part, starts_text && part.data() == piece.data(), on_word);
  });
}

}  // namespace

WordSplitter::WordSplitter(const gguf::Metadata& metadata) : WordSplitter(step_names(metadata)) {}

WordSplitter::WordSplitter(std::span<const std::string> names) {
  if (names.empty()) return;
  if (names.size() > kMaxSplitterSteps)
    fail(ErrorKind::bad_file, "the pre-tokenizer has more than {} steps", kMaxSplitterSteps);
  // Each may double the text.
  if (std::ranges::count(names, "bytes") > 1) fail(ErrorKind::bad_file, "the pre-tokenizer spells bytes twice");
  for (const std::string_view name : names) {
    const auto* step = std::ranges::find(kSplitterSteps, name, &Step::name);
    if (step == std::end(kSplitterSteps))
      fail(ErrorKind::unsupported, "the pre-tokenizer's step '{:.40}' is not supported", name);
    steps_.push_back(*step);
  }
  leaves_bytes_to_spell_ = steps_.back().name == "bytes";
  if (leaves_bytes_to_spell_) steps_.pop_back();
}

bool WordSplitter::marks_only_the_start() const {
  return std::ranges::any_of(steps_, [](const Step& step) { return step.name == "prefix-mark-first"; });
}

void WordSplitter::split(const Fragment& fragment, const std::function<void(std::string_view)>& on_word) const {
  std::string bytes;
  apply_steps(steps_, decode_chars(fragment.text, CharTable::tokenizers), fragment.starts_text, [&](Chars word) {
    write_utf8(word, bytes);
    on_word(bytes);
  });
}

}  // namespace hunch::text
