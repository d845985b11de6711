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
  for (size_t index = branches_.size() - 1, next_delimiter = index; index-- > 0;) {
    Branch& branch = branches_[index];
    if (kItemDelimiters.find(static_cast<char>(branch.byte)) != std::string_view::npos) next_delimiter = index;
    branch.leads_to_delimiter = next_delimiter < branch.skip;
  }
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

void TokenTrie::unmark_repeats(Parser& parser, const Position& position, TokenBits& bits) const {
  const auto unmark = [&](size_t first_branch, size_t end_branch) {
    for (uint32_t i = branches_[first_branch].first_token; i < branches_[end_branch].first_token; ++i) {
      const auto token = static_cast<uint32_t>(tokens_[i]);
      bits[token / 64] &= ~(uint64_t{1} << token % 64);
    }
  };
  std::vector<Position> path(longest_ + 1);
  path[0] = position;
  for (size_t index = 0, end = branches_.size() - 1; index < end;) {
    const Branch& branch = branches_[index];
    const Position& from = path[branch.depth];
    const bool is_safe = !branch.leads_to_delimiter && !from.items.may_repeat();
    if (is_safe || parser.step(from.state, branch.byte) == Parser::kRejected) {
      index = branch.skip;
      continue;
    }
    Position& next = path[branch.depth + 1] = from;
    if (!next.advance(parser, static_cast<char>(branch.byte))) {
      unmark(index, branch.skip);
      index = branch.skip;
      continue;
    }
    const bool ends_token = branch.first_token < branches_[index + 1].first_token;
    if (ends_token && !next.can_go_on(parser)) unmark(index, index + 1);
    ++index;
  }
}

}  // namespace hunch::grammar
