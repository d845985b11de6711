#include "grammar/schema/unicode_classes.h"

#include <utf8proc.h>

#include <map>
#include <string>
#include <utility>
#include <vector>

namespace hunch::grammar {
namespace {

using UnicodeClasses = std::map<std::string, CharSet, std::less<>>;
using CharRanges = std::vector<CharSet::Range>;

void extend(CharRanges& ranges, char32_t character) {
  if (ranges.empty() || ranges.back().last + 1 != character) ranges.push_back({character, character});
  ranges.back().last = character;
}

UnicodeClasses all_unicode_classes() {
  std::map<int, CharRanges> categories;
  CharRanges pictographs;
  for (char32_t character = 0; character <= kLastCharacter; ++character) {
    const utf8proc_property_t& property = *utf8proc_get_property(static_cast<int32_t>(character));
    extend(categories[property.category], character);
    if (property.boundclass == UTF8PROC_BOUNDCLASS_EXTENDED_PICTOGRAPHIC) extend(pictographs, character);
  }
  UnicodeClasses classes;
  for (const auto& [category, ranges] : categories) {
    const std::string name = utf8proc_category_string(static_cast<int32_t>(ranges[0].first));
    classes[name] = CharSet(ranges);
    classes[name.substr(0, 1)] = classes[name.substr(0, 1)] | classes[name];
  }
  const std::pair<const char*, const char*> long_names[] = {
      {"Letter", "L"}, {"Uppercase_Letter", "Lu"}, {"Lowercase_Letter", "Ll"}, {"Mark", "M"},     {"Number", "N"},
      {"Symbol", "S"}, {"Decimal_Number", "Nd"},   {"Punctuation", "P"},       {"Separator", "Z"}};
  for (const auto& [name, short_name] : long_names) classes[name] = classes[short_name];
  classes["ASCII"] = CharSet(0, 0x7f);
  classes["Extended_Pictographic"] = CharSet(std::move(pictographs));
  // utf8proc lacks this one, which Zod's emoji() needs.
  classes["Emoji_Component"] = CharSet::of("#*0123456789") | CharSet(CharRanges{{0x200d, 0x200d},
                                                                                {0x20e3, 0x20e3},
                                                                                {0xfe0f, 0xfe0f},
                                                                                {0x1f1e6, 0x1f1ff},
                                                                                {0x1f3fb, 0x1f3ff},
                                                                                {0x1f9b0, 0x1f9b3},
                                                                                {0xe0020, 0xe007f}});
  return classes;
}

// Only letters that map to each other: dialects disagree on the rest, such as the Turkish i.
std::vector<std::pair<char32_t, char32_t>> all_case_pairs() {
  std::vector<std::pair<char32_t, char32_t>> pairs;
  for (int32_t upper = 0; upper <= static_cast<int32_t>(kLastCharacter); ++upper) {
    const int32_t lower = utf8proc_tolower(upper);
    if (lower != upper && utf8proc_toupper(lower) == upper) pairs.emplace_back(upper, lower);
  }
  return pairs;
}

}  // namespace

std::optional<CharSet> find_unicode_class(std::string_view name) {
  static const UnicodeClasses kClasses = all_unicode_classes();
  const auto found = kClasses.find(name);
  if (found == kClasses.end()) return std::nullopt;
  return found->second;
}

CharSet in_both_cases(const CharSet& set) {
  static const std::vector<std::pair<char32_t, char32_t>> kPairs = all_case_pairs();
  CharRanges ranges = set.ranges();
  for (const auto& [upper, lower] : kPairs) {
    if (set.contains(upper) != set.contains(lower)) ranges.insert(ranges.end(), {{upper, upper}, {lower, lower}});
  }
  return CharSet(std::move(ranges));
}

}  // namespace hunch::grammar
