#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "grammar/position.h"
#include "hunch/types.h"

namespace hunch::grammar {

// A bit for each token.
using TokenBits = std::vector<uint64_t>;

// Tokens by their common beginnings, so that a parser reads each beginning once, and skips all that follows a bad one.
class TokenTrie {
 public:
  // `tokens` are indices of `pieces`, none of them empty.
  TokenTrie(std::span<const std::string> pieces, std::vector<Token> tokens);

  size_t longest() const { return longest_; }
  // Sets the bit of each token that the parser can read from `state`.
  void mark_readable(Parser& parser, Parser::State state, TokenBits& bits) const;
  // Clears the bit of each token that repeats an item from `position`, or after which a repeat is certain.
  void unmark_repeats(Parser& parser, const Position& position, TokenBits& bits) const;

 private:
  struct Branch {
    uint8_t byte;
    uint32_t depth;                   // the bytes before this one
    uint32_t skip;                    // the first branch that is not below this one
    uint32_t first_token;             // the tokens that end here run up to the next branch's
    bool leads_to_delimiter = false;  // this byte or one below it is among kItemDelimiters
  };

  std::vector<Token> tokens_;     // in the order of their bytes
  std::vector<Branch> branches_;  // depth first, and one more to end the last one's tokens
  size_t longest_ = 0;
};

}  // namespace hunch::grammar
