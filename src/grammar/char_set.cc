#include "grammar/char_set.h"

#include <algorithm>

namespace hunch::grammar {

CharSet::CharSet(std::vector<Range> ranges) {
  const auto append = [this](char32_t first, char32_t last) {
    if (first > last) return;
    if (ranges_.empty() || first > ranges_.back().last + 1) ranges_.push_back({first, last});
    ranges_.back().last = std::max(ranges_.back().last, last);
  };
  std::sort(ranges.begin(), ranges.end());
  for (const Range& range : ranges) append(range.first, std::min<char32_t>(range.last, 0xd7ff));
  for (const Range& range : ranges) append(std::max<char32_t>(range.first, 0xe000), range.last);
}

CharSet CharSet::of(std::string_view ascii) {
  std::vector<Range> ranges;
  for (const unsigned char character : ascii) ranges.push_back({character, character});
  return CharSet(std::move(ranges));
}

CharSet CharSet::operator~() const {
  std::vector<Range> gaps;
  char32_t first = 0;
  for (const Range& range : ranges_) {
    if (range.first > first) gaps.push_back({first, range.first - 1});
    first = range.last + 1;
  }
  gaps.push_back({first, kLastCharacter});
  return CharSet(std::move(gaps));
}

CharSet CharSet::operator|(const CharSet& other) const {
  std::vector<Range> both = ranges_;
  both.insert(both.end(), other.ranges_.begin(), other.ranges_.end());
  return CharSet(std::move(both));
}

bool CharSet::contains(char32_t character) const {
  const auto found = std::ranges::partition_point(ranges_, [&](const Range& range) { return range.last < character; });
  return found != ranges_.end() && found->first <= character;
}

}  // namespace hunch::grammar
