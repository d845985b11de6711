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

constexpr CharClass search_runs(char32_t code_point) {
  const uint32_t* next_run = std::upper_bound(std::begin(kRuns), std::end(kRuns), code_point << 4 | 0xf);
  return static_cast<CharClass>(next_run[-1] & 0xf);
}

constexpr auto kAsciiClasses = [] {
  std::array<CharClass, 128> classes{};
  for (char32_t c = 0; c < classes.size(); ++c) classes[c] = search_runs(c);
  return classes;
}();

}  // namespace

CharClass classify(char32_t code_point) {
  return code_point < kAsciiClasses.size() ? kAsciiClasses[code_point] : search_runs(code_point);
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
  text.remove_prefix(trailing);
  return code_point <= 0x10ffff ? code_point : utf8::kReplacement;
}

std::vector<Char> decode_chars(std::string_view text) {
  std::vector<Char> chars;
  chars.reserve(text.size());
  while (!text.empty()) {
    const char32_t code_point = take_code_point(text);
    chars.push_back({code_point, classify(code_point)});
  }
  return chars;
}

}  // namespace hunch::text
