#include "engine/prefix_cache.h"

#include <algorithm>
#include <utility>

namespace hunch {

int common_length(std::span<const Token> a, std::span<const Token> b) {
  return static_cast<int>(std::mismatch(a.begin(), a.end(), b.begin(), b.end()).first - a.begin());
}

Match PrefixCache::find(const CacheScope& scope, std::span<const Token> text) const {
  Match best;
  for (const Entry& entry : entries_) {
    const int length = entry.scope == scope ? common_length(entry.tokens, text) : 0;
    if (length > best.length && (caches_.rewinds() || length == entry.tokens.size()))
      best = {entry.id, length, entry.was_drafted};
  }
  return best;
}

int PrefixCache::longest_common(const CacheScope& scope, std::span<const Token> text) const {
  int longest = 0;
  for (const Entry& entry : entries_)
    longest = std::max(longest, entry.scope == scope ? common_length(entry.tokens, text) : 0);
  return longest;
}

SequenceId PrefixCache::copy(SequenceId sequence, size_t length) {
  caches_.fork(sequence, next_id_, static_cast<int>(length));
  return next_id_--;
}

bool PrefixCache::Entry::extends(const Entry& other) const {
  return tokens.size() > other.tokens.size() && scope == other.scope &&
         std::equal(other.tokens.begin(), other.tokens.end(), tokens.begin());
}

void PrefixCache::mark_used(Iterator entry) {
  entry->used_at = ++uses_;
  entries_.splice(entries_.begin(), entries_, entry);
}

void PrefixCache::refresh(SequenceId id) {
  if (const auto entry = std::ranges::find(entries_, id, &Entry::id); entry != entries_.end()) mark_used(entry);
}

void PrefixCache::add(SequenceId sequence, const CacheScope& scope, std::span<const Token> tokens, bool was_drafted) {
  if (tokens.empty()) return;
  for (auto next = entries_.begin(); next != entries_.end();) {
    const auto entry = next++;
    if (entry->scope != scope || (!caches_.rewinds() && entry->tokens.size() != tokens.size())) continue;
    const size_t common = common_length(entry->tokens, tokens);
    if (common == entry->tokens.size()) {
      remove(entry);
    } else if (common == tokens.size()) {
      return mark_used(entry);
    }
  }
  if (entries_.size() == kMaxEntries) {
    remove(least_useful());
    ++evictions_;
  }
  const int base = caches_.rewinds() ? 0 : find(scope, tokens).length;
  entries_.push_front(
      {copy(sequence, tokens.size()), scope, {tokens.begin(), tokens.end()}, was_drafted, ++uses_, base});
  if (caches_.rewinds()) return;
  for (Entry& other : entries_) {
    if (other.base == base && other.extends(entries_.front())) other.base = static_cast<int>(tokens.size());
  }
}

void PrefixCache::remove(Iterator entry) {
  for (Entry& other : entries_) {
    if (other.base == entry->tokens.size() && other.extends(*entry)) other.base = entry->base;
  }
  caches_.release(entry->id);
  entries_.erase(entry);
}

PrefixCache::Iterator PrefixCache::least_useful() {
  constexpr size_t kLatest = 2;  // entries, which the latest request needs for its next turn
  if (caches_.rewinds() || entries_.size() <= kLatest) return std::prev(entries_.end());
  const double own_memory = caches_.checkpoint_positions();
  return std::ranges::min_element(std::next(entries_.begin(), kLatest), entries_.end(), {}, [&](const Entry& entry) {
    const auto saved = static_cast<double>(entry.tokens.size() - entry.base);
    return saved / (saved + own_memory) / static_cast<double>(uses_ - entry.used_at);
  });
}

void PrefixCache::evict(size_t bytes) {
  const auto victim = least_useful();
  const size_t lost = caches_.positions_for(bytes);
  if (caches_.rewinds() && lost < victim->tokens.size()) {
    victim->tokens.resize(victim->tokens.size() - lost);
    caches_.release(std::exchange(victim->id, copy(victim->id, victim->tokens.size())));
  } else {
    remove(victim);
  }
  ++evictions_;
}

void PrefixCache::clear() {
  for (const Entry& entry : entries_) caches_.release(entry.id);
  entries_.clear();
}

std::vector<SequenceId> PrefixCache::with(std::vector<SequenceId> ids) const {
  for (const Entry& entry : entries_) ids.push_back(entry.id);
  return ids;
}

void PrefixCache::shrink_to(size_t bytes, size_t spared) {
  while (entries_.size() > spared && caches_.bytes() > bytes) {
    const size_t held = caches_.bytes(with({}));
    if (held <= bytes) return;
    evict(held - bytes);
  }
}

}  // namespace hunch
