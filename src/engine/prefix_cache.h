#pragma once

#include <list>
#include <span>
#include <vector>

#include "engine/cache_scope.h"
#include "engine/caches.h"

namespace hunch {

int common_length(std::span<const Token> a, std::span<const Token> b);

// A sequence that starts as some text does.
struct Match {
  SequenceId sequence = 0;
  int length = 0;
  bool was_drafted = false;  // the drafters have read its text
};

// The sequences of requests that have left. They share pages with each other and with running requests. Memory comes
// back from the end of the oldest, so that a long conversation loses no more than is needed.
//
// Where the caches cannot rewind, an entry is a checkpoint: it serves only whole, and a longer one does not replace it.
// The first to go is the one that saves the least reading for its memory and its age, so a long conversation thins out.
class PrefixCache {
 public:
  static constexpr size_t kMaxEntries = 1024;

  explicit PrefixCache(Caches& caches) : caches_(caches) {}

  // The scope's sequence that has the most of `text`.
  Match find(const CacheScope& scope, std::span<const Token> text) const;
  // How much of `text` any of its entries has, whether or not it could serve that.
  int longest_common(const CacheScope& scope, std::span<const Token> text) const;
  // Keeps the start of `sequence`, which has `tokens` committed, under an id of its own.
  void add(SequenceId sequence, const CacheScope& scope, std::span<const Token> tokens, bool was_drafted);
  // The entry has served a request. Other ids are ignored.
  void refresh(SequenceId id);
  // Tries to free this many bytes from one entry, whose pages may turn out to be shared. There must be an entry.
  void evict(size_t bytes);
  // Evicts until the entries fit, or only `spared` of them are left.
  void shrink_to(size_t bytes, size_t spared);
  void clear();

  // The entries' ids after the given ones.
  std::vector<SequenceId> with(std::vector<SequenceId> ids) const;
  size_t size() const { return entries_.size(); }
  uint64_t evictions() const { return evictions_; }

 private:
  struct Entry {
    SequenceId id;
    CacheScope scope;
    std::vector<Token> tokens;
    bool was_drafted;
    uint64_t used_at;
    int base;  // of a checkpoint: the length of the longest other one that it starts with

    bool extends(const Entry& other) const;
  };
  using Place = std::list<Entry>::iterator;

  void bring_forward(Place entry);
  Place least_useful();
  void remove(Place entry);
  SequenceId copy(SequenceId sequence, size_t length);

  Caches& caches_;
  std::list<Entry> entries_;  // the latest first
  SequenceId next_id_ = -1;   // downwards, since requests count upwards
  uint64_t uses_ = 0;
  uint64_t evictions_ = 0;
};

}  // namespace hunch
