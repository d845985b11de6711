#include "engine/prefix_cache.h"

#include <algorithm>

namespace hunch {

int common_length(std::span<const Token> a, std::span<const Token> b) {
  return static_cast<int>(std::mismatch(a.begin(), a.end(), b.begin(), b.end()).first - a.begin());
}

Match PrefixCache::find(std::string_view tenant, std::span<const Token> text) const {
  Match best;
  for (const Entry& entry : entries_) {
    const int length = entry.tenant == tenant ? common_length(entry.tokens, text) : 0;
    if (length > best.length && (caches_.rewinds() || length == entry.tokens.size()))
      best = {entry.id, length, entry.was_drafted};
  }
  return best;
}

int PrefixCache::longest_common(std::string_view tenant, std::span<const Token> text) const {
  int longest = 0;
  for (const Entry& entry : entries_)
    longest = std::max(longest, entry.tenant == tenant ? common_length(entry.tokens, text) : 0);
  return longest;
}

SequenceId PrefixCache::copy(SequenceId sequence, size_t length) {
  caches_.fork(sequence, next_id_, static_cast<int>(length));
  return next_id_--;
}

void PrefixCache::add(SequenceId sequence, std::string_view tenant, std::span<const Token> tokens, bool was_drafted) {
  if (tokens.empty()) return;
  for (auto entry = entries_.begin(); entry != entries_.end();) {
    const size_t common = entry->tenant == tenant ? common_length(entry->tokens, tokens) : 0;
    const bool is_comparable = caches_.rewinds() || entry->tokens.size() == tokens.size();
    if (is_comparable && common == entry->tokens.size()) {
      caches_.release(entry->id);
      entry = entries_.erase(entry);
    } else if (is_comparable && common == tokens.size()) {
      return entries_.splice(entries_.begin(), entries_, entry);
    } else {
      ++entry;
    }
  }
  if (entries_.size() == kMaxEntries) {
    caches_.release(entries_.back().id);
    entries_.pop_back();
    ++evictions_;
  }
  entries_.push_front(
      {copy(sequence, tokens.size()), std::string(tenant), {tokens.begin(), tokens.end()}, was_drafted});
}

void PrefixCache::evict(size_t bytes) {
  Entry& oldest = entries_.back();
  const SequenceId whole = oldest.id;
  const size_t lost = caches_.positions_for(bytes);
  if (caches_.rewinds() && lost < oldest.tokens.size()) {
    oldest.tokens.resize(oldest.tokens.size() - lost);
    oldest.id = copy(whole, oldest.tokens.size());
  } else {
    entries_.pop_back();
  }
  caches_.release(whole);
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
