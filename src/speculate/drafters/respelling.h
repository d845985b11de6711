#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "speculate/drafters/text_tree.h"

namespace hunch {

// Turns what a draft model expects after a text into tokens of the target's vocabulary.
struct Respelling {
  const TokenTable& target;
  const TokenTable& own;  // the draft model's
  Token last;             // the target's token at the end of the text

  // Leaves out the branches whose rest the target would have joined to its last token, and scales the weights of the
  // others so that they add up to 1.
  std::vector<TextTree::Branch> possible(std::vector<TextTree::Branch> branches) const;
  // The target's tokens that the continuations of those branches would start with, best first.
  std::vector<Proposal> proposals(std::span<const TextTree::Branch> branches) const;
};

// Whether no vocabulary has a token that spans the end of `before` and the start of `after`.
bool is_word_boundary(std::string_view before, std::string_view after);

}  // namespace hunch
