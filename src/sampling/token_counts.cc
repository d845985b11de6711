#include "sampling/token_counts.h"

#include <algorithm>

namespace hunch {

void TokenCounts::advance(std::span<const Token> text) {
  const size_t start = window_ < 0 ? 0 : text.size() - std::min<size_t>(window_, text.size());
  for (; first_ < start; ++first_) {
    if (first_ < end_) add(text[first_], -1);
  }
  for (end_ = std::max(end_, first_); end_ < text.size(); ++end_) add(text[end_], 1);
}

void TokenCounts::add(Token token, int change) {
  const auto entry = std::ranges::lower_bound(entries_, token, {}, &Entry::token);
  if (entry == entries_.end() || entry->token != token) {
    entries_.insert(entry, {token, change});
  } else if ((entry->count += change) == 0) {
    entries_.erase(entry);
  }
}

}  // namespace hunch
