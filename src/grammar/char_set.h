#pragma once

#include <compare>
#include <string_view>
#include <vector>

namespace hunch::grammar {

inline constexpr char32_t kLastCharacter = 0x10ffff;

// A set of Unicode characters. It never holds a surrogate, which UTF-8 cannot spell.
class CharSet {
 public:
  struct Range {
    char32_t first;
    char32_t last;

    auto operator<=>(const Range&) const = default;  // NOLINT(modernize-use-nullptr): a false alarm
  };

  CharSet() = default;
  explicit CharSet(std::vector<Range> ranges);  // in any order
  CharSet(char32_t first, char32_t last) : CharSet(std::vector<Range>{{first, last}}) {}
  static CharSet all() { return {0, kLastCharacter}; }
  static CharSet of(std::string_view ascii);

  CharSet operator~() const;
  CharSet operator|(const CharSet& other) const;
  CharSet operator-(const CharSet& other) const { return ~(~*this | other); }
  auto operator<=>(const CharSet&) const = default;  // NOLINT(modernize-use-nullptr): a false alarm

  bool empty() const { return ranges_.empty(); }
  bool contains(char32_t character) const;
  const std::vector<Range>& ranges() const { return ranges_; }  // ascending, with gaps between them

 private:
  std::vector<Range> ranges_;
};

}  // namespace hunch::grammar
