#pragma once

#include <algorithm>
#include <bit>
#include <string>
#include <string_view>
#include <vector>

#include "hunch/types.h"

namespace hunch::text {

// Most words of a text have come before. This copies their ids from the output so far, and so stores no ids.
class WordCache {
 public:
  // The ids in `tokens` must stay while the cache lives.
  WordCache(size_t text_bytes, std::vector<Token>& tokens)
      : entries_(std::bit_ceil(std::min<size_t>(text_bytes / 8, 1 << 16))), tokens_(tokens) {}

  // Appends the ids of `word`, by calling `encode` if it is new.
  template <class Encode>
  void append(std::string_view word, const Encode& encode) {
    if (word.size() > kMaxWordBytes) return encode();
    Entry& entry = entries_[std::hash<std::string_view>()(word) & (entries_.size() - 1)];
    if (entry.word == word) {
      for (size_t i = entry.begin; i < entry.end; ++i) tokens_.push_back(tokens_[i]);
      return;
    }
    const size_t begin = tokens_.size();
    encode();
    entry.word = word;
    entry.begin = begin;
    entry.end = tokens_.size();
  }

 private:
  static constexpr size_t kMaxWordBytes = 128;  // longer ones seldom come again

  struct Entry {
    std::string word;
    size_t begin = 0;
    size_t end = 0;
  };

  std::vector<Entry> entries_;  // a word replaces whichever has its slot
  std::vector<Token>& tokens_;
};

}  // namespace hunch::text
