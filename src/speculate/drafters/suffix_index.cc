#include "speculate/drafters/suffix_index.h"

#include <algorithm>
#include <utility>

#include "base/hash.h"

namespace hunch {
namespace {

template <class Tokens>
uint64_t hash_of_last(const Tokens& tokens, int count) {
  uint64_t hash = 0;
  for (size_t i = tokens.size() - count; i < tokens.size(); ++i) hash = mix_bits(hash + tokens[i] + 1);
  return hash;
}

}  // namespace

void SuffixIndex::append(std::span<const Token> tokens) {
  for (const Token token : tokens) {
    const int position = static_cast<int>(text_.size());
    for (size_t i = 0; i < kOrders.size(); ++i) {
      Chains& chains = chains_[i];
      chains.earlier.push_back(
          position < kOrders[i] ? 0 : std::exchange(chains.newest[hash_of_last(text_, kOrders[i])], position));
    }
    text_.push_back(token);
  }
}

int SuffixIndex::match_length(const Query& query, int next) const {
  const int most = std::min({kMaxMatch, next, static_cast<int>(query.size())});
  int length = 0;
  while (length < most && text_[next - 1 - length] == query[query.size() - 1 - length]) ++length;
  return length;
}

std::vector<SuffixIndex::Match> SuffixIndex::find(const Query& query) const {
  std::vector<Match> matches;
  for (size_t i = 0; i < kOrders.size(); ++i) {
    if (query.size() < kOrders[i]) continue;
    const auto newest = chains_[i].newest.find(hash_of_last(query, kOrders[i]));
    int next = newest == chains_[i].newest.end() ? 0 : newest->second;
    for (int left = kOccurrences; next != 0 && left > 0; --left, next = chains_[i].earlier[next]) {
      const int length = match_length(query, next);
      if (length >= kOrders[i] && (i == 0 || length < kOrders[i - 1])) matches.push_back({next, length});
    }
  }
  return matches;
}

}  // namespace hunch
