#include "grammar/token_trie.h"

#include <algorithm>

namespace hunch::grammar {

TokenTrie::TokenTrie(std::span<const std::string> pieces, std::vector<Token> tokens) : tokens_(std::move(tokens)) {
  std::sort(tokens_.begin(), tokens_.end(), [&](Token a, Token b) { return pieces[a] < pieces[b]; });
  std::vector<uint32_t> path;  // the branches of the previous token
  const auto cut_path = [&](size_t length) {
    for (; path.size() > length; path.pop_back()) branches_[path.back()].skip = branches_.size();
  };
  std::string_view previous;
  for (uint32_t index = 0; index < tokens_.size(); ++index) {
    const std::string_view piece = pieces[tokens_[index]];
    cut_path(std::mismatch(piece.begin(), piece.end(), previous.begin(), previous.end()).first - piece.begin());
    for (uint32_t depth = path.size(); depth < piece.size(); ++depth) {
      path.push_back(branches_.size());
      branches_.push_back({.byte = static_cast<uint8_t>(piece[depth]), .depth = depth, .first_token = index});
    }
    longest_ = std::max(longest_, piece.size());
    previous = piece;
  }
  cut_path(0);
  branches_.push_back({.first_token = static_cast<uint32_t>(tokens_.size())});
}

void TokenTrie::mark_readable(Parser& parser, Parser::State state, TokenBits& bits) const {
  std::vector<Parser::State> path(longest_ + 1, state);
  for (size_t index = 0, end = branches_.size() - 1; index < end;) {
    const Branch& branch = branches_[index];
    const Parser::State next = parser.step(path[branch.depth], branch.byte);
    if (next == Parser::kRejected) {
      index = branch.skip;
      continue;
    }
    path[branch.depth + 1] = next;
    ++index;
    for (uint32_t i = branch.first_token; i < branches_[index].first_token; ++i) {
      const auto token = static_cast<uint32_t>(tokens_[i]);
      bits[token / 64] |= uint64_t{1} << token % 64;
    }
  }
}

}  // namespace hunch::grammar
