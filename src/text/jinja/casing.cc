#include "text/jinja/casing.h"

#include <algorithm>
#include <span>
#include <string>

#include "base/utf8.h"
#include "text/jinja/strings.h"
#include "text/tokenizer/unicode.h"

namespace hunch::text::jinja {
namespace {

// `first` becomes up to three characters. Each `stride`-th one after it does too, with `head` moved along.
struct Rule {
  char32_t first, last, stride, head, second, third;
};

#include "text/jinja/case_table.inc"

constexpr char32_t kCapitalSigma = 0x3a3;
constexpr char32_t kFinalSigma = 0x3c2;

const Rule* find_rule(std::span<const Rule> rules, char32_t c) {
  const auto rule = c <= rules[0].last ? rules.begin()
                                       : std::partition_point(rules.begin(), rules.end(),
                                                              [&](const Rule& each) { return each.last < c; });
  return rule != rules.end() && rule->first <= c && (c - rule->first) % rule->stride == 0 ? &*rule : nullptr;
}

bool has_case(char32_t c) { return find_rule(kUpper, c) || find_rule(kLower, c); }

const Rule* rule_for(char32_t c, Casing casing) {
  if (casing == Casing::swapped) casing = find_rule(kLower, c) ? Casing::lower : Casing::upper;
  const Rule* special = nullptr;
  if (casing == Casing::title) special = find_rule(kTitleWhereNotUpper, c);
  if (casing == Casing::folded) special = find_rule(kFoldedWhereNotLower, c);
  if (special) return special;
  return casing == Casing::lower || casing == Casing::folded ? find_rule(kLower, c) : find_rule(kUpper, c);
}

// `previous` is a space at the start.
Casing casing_of_character(Casing casing, bool is_first, char32_t previous) {
  if (casing == Casing::capitalized) return is_first ? Casing::title : Casing::lower;
  if (casing == Casing::title) return has_case(previous) ? Casing::lower : Casing::title;
  if (casing != Casing::jinja_title) return casing;
  const bool starts_word =
      is_whitespace(previous) || std::u32string_view(U"-({[<").find(previous) != std::u32string_view::npos;
  return starts_word ? Casing::upper : Casing::lower;
}

// These do not end a word, for the purpose of choosing a sigma.
bool is_transparent(char32_t c) {
  return std::u32string_view(U"'.:^`\u2019").find(c) != std::u32string_view::npos || classify(c) == CharClass::mark;
}

bool word_goes_on(std::string_view rest) {
  while (!rest.empty()) {
    const utf8::Decoded next = utf8::decode(rest);
    if (!is_transparent(next.code_point)) return has_case(next.code_point);
    rest.remove_prefix(next.length);
  }
  return false;
}

}  // namespace

Text change_case(const Text& text, Casing casing) {
  Sandbox::spend(text.size());
  Text result;
  size_t copied = 0;
  char32_t previous = ' ';
  char32_t previous_in_word = ' ';
  for (size_t at = 0; at < text.size();) {
    const utf8::Decoded decoded = utf8::decode(text.view().substr(at));
    const char32_t c = decoded.code_point;
    const size_t next = at + decoded.length;
    const Casing wanted = casing_of_character(casing, at == 0, previous);
    if (const Rule* rule = rule_for(c, wanted)) {
      const bool is_final_sigma = c == kCapitalSigma && wanted != Casing::folded && has_case(previous_in_word) &&
                                  !word_goes_on(text.view().substr(next));
      std::string changed;
      utf8::append(changed, is_final_sigma ? kFinalSigma : rule->head + (c - rule->first));
      if (rule->second != 0) utf8::append(changed, rule->second);
      if (rule->third != 0) utf8::append(changed, rule->third);
      result.append(text, copied, at - copied);
      result.append(changed, text.origin(at, decoded.length));
      copied = next;
    }
    previous = c;
    if (!is_transparent(c)) previous_in_word = c;
    at = next;
  }
  result.append(text, copied);
  return result;
}

bool is_all_in_case(std::string_view text, Casing casing) {
  const Text given(text);
  const Casing opposite = casing == Casing::lower ? Casing::upper : Casing::lower;
  return change_case(given, casing).view() == text && change_case(given, opposite).view() != text;
}

}  // namespace hunch::text::jinja
