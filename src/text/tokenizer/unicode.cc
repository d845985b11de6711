#include "text/tokenizer/unicode.h"

#include <algorithm>
#include <array>
#include <bit>

#include "base/utf8.h"

namespace hunch::text {
namespace {

// Runs of one class in rising order. The last hex digit is the class, and the others are the first code point.
constexpr uint32_t kRuns[] = {
#include "text/tokenizer/unicode_table.inc"
};

// The same for CharTraits, which take two hex digits.
constexpr uint32_t kTokenizersRuns[] = {
#include "text/tokenizer/tokenizers_table.inc"
};

// The same for BertClass, which takes one.
constexpr uint32_t kBertRuns[] = {
#include "text/tokenizer/bert_table.inc"
};

// The low `kBits` bits of the run that holds the code point.
template <const auto& kTable, int kBits>
uint32_t look_up_run(char32_t code_point) {
  constexpr auto search = [](char32_t c) {
    constexpr uint32_t kMask = (1U << kBits) - 1;
    return static_cast<uint8_t>(std::upper_bound(std::begin(kTable), std::end(kTable), c << kBits | kMask)[-1] & kMask);
  };
  static constexpr auto kAscii = [search] {
    std::array<uint8_t, 128> values{};
    for (char32_t c = 0; c < values.size(); ++c) values[c] = search(c);
    return values;
  }();
  return code_point < kAscii.size() ? kAscii[code_point] : search(code_point);
}

}  // namespace

CharClass classify(char32_t code_point) { return static_cast<CharClass>(look_up_run<kRuns, 4>(code_point)); }

CharTraits traits_in_tokenizers(char32_t code_point) {
  const uint32_t bits = look_up_run<kTokenizersRuns, 8>(code_point);
  return {static_cast<CharClass>(bits & 7), static_cast<LetterCase>(bits >> 3 & 3), (bits >> 5 & 1) != 0,
          (bits >> 6 & 1) != 0};
}

BertClass class_in_bert(char32_t code_point) { return static_cast<BertClass>(look_up_run<kBertRuns, 4>(code_point)); }

Char describe(char32_t code_point, CharTable table) {
  // The two agree on ASCII.
  if (table == CharTable::llama_cpp && code_point >= 0x80)
    return Char{code_point, LetterCase::either, classify(code_point)};
  const CharTraits traits = traits_in_tokenizers(code_point);
  return Char{code_point, traits.letter_case, traits.kind};
}

char32_t take_code_point(std::string_view& text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  text.remove_prefix(1);
  if (lead < 0x80) return lead;
  const int trailing = std::countl_one(lead) - 1;
  if (trailing < 1 || trailing > 3 || trailing > text.size()) return utf8::kReplacement;
  char32_t code_point = lead & (0x3f >> trailing);
  for (int i = 0; i < trailing; ++i) {
    if ((text[i] & 0xc0) != 0x80) return utf8::kReplacement;
    code_point = code_point << 6 | (text[i] & 0x3f);
  }
  constexpr char32_t kLowest[] = {0, 0x80, 0x800, 0x10000};  // by the number of trailing bytes
  if (code_point < kLowest[trailing] || code_point > 0x10ffff) return utf8::kReplacement;
  text.remove_prefix(trailing);
  return code_point;
}

std::vector<Char> decode_chars(std::string_view text, CharTable table) {
  std::vector<Char> chars;
  chars.reserve(text.size());
  while (!text.empty()) chars.push_back(describe(take_code_point(text), table));
  return chars;
}

void write_utf8(std::span<const Char> chars, std::string& bytes) {
  bytes.clear();
  for (const Char c : chars) utf8::append(bytes, c.code_point);
}

utf8::Decoded decode_last(std::string_view text) {
  size_t length = 1;
  while (length < std::min<size_t>(4, text.size()) && (text[text.size() - length] & 0xc0) == 0x80) ++length;
  const utf8::Decoded last = utf8::decode(text.substr(text.size() - length));
  return last.length == length ? last : utf8::Decoded{utf8::Decoded::Status::invalid, utf8::kReplacement, 1};
}

size_t leading_whitespace_bytes(std::string_view text) {
  size_t bytes = 0;
  while (bytes < text.size()) {
    const utf8::Decoded next = utf8::decode(text.substr(bytes));
    if (classify(next.code_point) != CharClass::whitespace) break;
    bytes += next.length;
  }
  return bytes;
}

size_t trailing_whitespace_bytes(std::string_view text) {
  size_t bytes = 0;
  while (bytes < text.size()) {
    const utf8::Decoded last = decode_last(text.substr(0, text.size() - bytes));
    if (classify(last.code_point) != CharClass::whitespace) break;
    bytes += last.length;
  }
  return bytes;
}

}  // namespace hunch::text
