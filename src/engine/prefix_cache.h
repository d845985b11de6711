#pragma once

#include <list>
#include <span>
#include <vector>

#include "engine/caches.h"

namespace hunch {

int common_length(std::span<const Token> a, std::span<const Token> b);

// A cached sequence whose first `length` tokens equal those of some text.
struct Match {
  SequenceId sequence = 0;
  int length = 0;
  bool was_drafted = false;  // the drafters have seen its text
};

// Keeps the KV caches of finished and paused requests, for later prompts that start alike. Entries share pages with
// each other and with running requests. Eviction trims the end of the least recently used entry, so that a long
// conversation loses no more than is needed.
//
// If the model cannot rewind, an entry is a checkpoint: it can be used only whole, and a longer one does not replace
// it. Eviction then takes the entry that saves the least prefill for its memory and its age.
class PrefixCache {
 public:
  static constexpr size_t kMaxEntries = 1024;

  explicit PrefixCache(Caches& caches) : caches_(caches) {}

  // The entry of this scope that can supply the longest prefix of `text`.
  Match find(const CacheScope& scope, std::span<const Token> text) const;
  // The longest prefix that `text` shares with any entry of the scope, even one that cannot be cut there.
  int longest_common(const CacheScope& scope, std::span<const Token> text) const;
  // Keeps the start of `sequence`, which has `tokens` committed, under an id of its own.
  void add(SequenceId sequence, const CacheScope& scope, std::span<const Token> tokens, bool was_drafted);
  // Marks the entry as just used. Ignores an id that is not an entry's.
  void refresh(SequenceId id);
  // Tries to free this many bytes from one entry, whose pages may turn out to be shared. There must be an entry.
  void evict(size_t bytes);
  // Evicts until the entries fit, or only `spared` of them are left.
  void shrink_to(size_t bytes, size_t spared);
  void clear();

  // Appends the entries' ids to `ids`.
  std::vector<SequenceId> with(std::vector<SequenceId> ids) const;
  size_t size() const { return entries_.size(); }
  int latest_length() const { return entries_.empty() ? 0 : static_cast<int>(entries_.front().tokens.size()); }
  uint64_t evictions() const { return evictions_; }

 private:
  struct Entry {
    SequenceId id;
    CacheScope scope;
    std::vector<Token> tokens;
    bool was_drafted;
    uint64_t used_at;
    int base;  // for a checkpoint: the length of the longest other checkpoint that is a prefix of it

    bool extends(const Entry& other) const;
  };
  using Iterator = std::list<Entry>::iterator;

  void mark_used(Iterator entry);
  Iterator least_useful();
  void remove(Iterator entry);
  SequenceId copy(SequenceId sequence, size_t length);

  Caches& caches_;
  std::list<Entry> entries_;  // the latest first
  SequenceId next_id_ = -1;   // downwards, since requests count upwards
  uint64_t uses_ = 0;
  uint64_t evictions_ = 0;
};

}  // namespace hunch
