#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace hunch::text {

// A piece of a word during merging. Not negative.
using Symbol = int32_t;

// BPE's ranked pairs. Its const members are thread-safe.
class MergeTable {
 public:
  struct Merge {
    Symbol left = -1;
    Symbol right = -1;
    int32_t rank = 0;
    Symbol joined = -1;
  };

  explicit MergeTable(size_t capacity);

  // At most `capacity` calls. A repeated pair keeps its first entry.
  void add(const Merge& merge);
  const Merge* find(Symbol left, Symbol right) const;

 private:
  // The slot that holds the pair, or the free one where it belongs.
  size_t slot_of(Symbol left, Symbol right) const;

  std::vector<Merge> slots_;  // open addressing; a power of two in size, at most half full
};

// Merges words, and keeps its buffers from one to the next. For one thread; the table must outlive it.
class Merger {
 public:
  explicit Merger(const MergeTable& table) : table_(table) {}

  // Joins the neighbours of lowest rank, the leftmost among equals, until no pair has a rank. O(n log n).
  void merge(std::vector<Symbol>& word);

 private:
  struct Link {
    int32_t previous;
    int32_t next;
  };

  const MergeTable::Merge* merge_at(const std::vector<Symbol>& word, int32_t position) const;
  void enqueue(const std::vector<Symbol>& word, int32_t position);

  const MergeTable& table_;
  std::vector<Link> links_;     // the surviving symbols, by position
  std::vector<uint64_t> heap_;  // rank << 32 | position, smallest first; stale entries are skipped when they surface
};

}  // namespace hunch::text
