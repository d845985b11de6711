#pragma once

#include <span>
#include <vector>

#include "hunch/types.h"

namespace hunch {

// How often each token occurs at the end of a growing text. Each token is counted once as it enters the window, and
// once as it leaves.
class TokenCounts {
 public:
  struct Entry {
    Token token;
    int count;
  };

  // Counts the latest `window` tokens, or all for -1, and none before position `first`.
  explicit TokenCounts(int window, size_t first = 0) : window_(window), first_(first), end_(first) {}

  // `text` begins with the text of the call before.
  void advance(std::span<const Token> text);
  std::span<const Entry> entries() const { return entries_; }  // by token

 private:
  void add(Token token, int change);

  int window_;
  size_t first_;  // the positions that are counted
  size_t end_;
  std::vector<Entry> entries_;
};

}  // namespace hunch
