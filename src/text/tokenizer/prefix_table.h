#pragma once

#include <bitset>
#include <string>
#include <string_view>
#include <vector>

namespace hunch::text {

// Finds which of many spellings a text starts with. Each is known by its position in the constructor's list. Immutable.
class PrefixTable {
 public:
  static constexpr int kNone = -1;

  PrefixTable() = default;
  // No spelling may be empty.
  explicit PrefixTable(std::vector<std::string> spellings);

  bool empty() const { return spellings_.empty(); }
  size_t length(int index) const { return spellings_[index].size(); }

  // The longest spelling that `text`, which is not empty, starts with.
  int longest_at_start(std::string_view text) const {
    return text.size() == 1 || openings_[opening(text[0], text[1])] ? search(text) : kNone;
  }
  // The longest other spelling that this one starts with.
  int next_shorter(int index) const { return prefixes_[index]; }

 private:
  static size_t opening(char first, char second) {
    return static_cast<size_t>(static_cast<uint8_t>(first)) << 8 | static_cast<uint8_t>(second);
  }

  int search(std::string_view text) const;
  // The longest spelling that `text` starts with, among `candidate` and its prefixes.
  int longest_among(int candidate, std::string_view text) const;

  std::vector<std::string> spellings_;
  std::vector<int> prefixes_;
  std::vector<int> sorted_;        // by spelling
  std::bitset<1 << 16> openings_;  // the first two bytes of each
};

}  // namespace hunch::text
