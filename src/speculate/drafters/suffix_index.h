#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <unordered_map>
#include <vector>

#include "speculate/drafter.h"

namespace hunch {

// A text, indexed to find where the end of a query occurred in it. Memory is linear in the text, and the time of a
// search is bounded however much the text repeats itself.
class SuffixIndex {
 public:
  static constexpr int kMaxMatch = 32;  // a longer match predicts no better

  struct Match {
    int next;    // the position of the token that followed
    int length;  // up to kMaxMatch
  };

  void append(std::span<const Token> tokens);
  std::span<const Token> text() const { return text_; }
  // An estimate: each token has a link and at most one entry of a hash table for each order.
  size_t bytes() const { return text_.size() * (sizeof(Token) + kOrders.size() * 48); }

  // The most recent occurrences of the query's last 8, 3 and 1 tokens, each once.
  std::vector<Match> find(const Query& query) const;
  // How many tokens before position `next` equal the end of the query.
  int match_length(const Query& query, int next) const;

 private:
  static constexpr std::array<int, 3> kOrders = {8, 3, 1};
  static constexpr int kOccurrences = 24;  // for each order

  // Linked lists of the positions that follow each n-gram, newest first.
  struct Chains {
    std::unordered_map<uint64_t, int> newest;
    std::vector<int> earlier;  // by position; 0 ends a list
  };

  std::vector<Token> text_;
  std::array<Chains, kOrders.size()> chains_;
};

}  // namespace hunch
