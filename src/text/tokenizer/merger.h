#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <limits>
#include <span>
#include <vector>

#include "base/error.h"

namespace hunch::text {

// A piece of a word during merging: a token's id, or a number past the vocabulary's end for a piece that is no token.
using Symbol = int32_t;

// What two neighbours become. The default says that they stay apart.
struct Join {
  static constexpr uint32_t kNever = std::numeric_limits<uint32_t>::max();

  uint32_t rank = kNever;
  Symbol joined = 0;
};

// Merges words, and keeps its buffers from one to the next. For one thread.
class Merger {
 public:
  static constexpr Symbol kAbsorbed = -1;

  // Joins the neighbours of lowest rank, the leftmost among equals, until no pair has a rank. O(n log n). A joined
  // symbol takes the left one's position, and the right one becomes kAbsorbed. `rule(left, right, end)` gives the Join
  // of the symbols at two positions, where `end` is the position of the symbol after them.
  template <class Rule>
  void merge(std::span<Symbol> word, const Rule& rule) {
    if (word.size() >= std::numeric_limits<int32_t>::max()) fail(ErrorKind::invalid_argument, "a word exceeds 2 GiB");
    const auto size = static_cast<int32_t>(word.size());
    const auto offer = [&](int32_t left) {
      Link& link = links_[left];
      link.join = link.next < size ? rule(left, link.next, links_[link.next].next) : Join();
      if (link.join.rank == Join::kNever) return;
      heap_.push_back(uint64_t{link.join.rank} << 32 | static_cast<uint32_t>(left));
      std::push_heap(heap_.begin(), heap_.end(), std::greater());
    };
    links_.resize(size);
    for (int32_t i = 0; i < size; ++i) links_[i] = {i - 1, i + 1};
    for (int32_t i = 0; i < size; ++i) offer(i);

    while (!heap_.empty()) {
      std::pop_heap(heap_.begin(), heap_.end(), std::greater());
      const uint64_t entry = heap_.back();
      heap_.pop_back();
      const auto left = static_cast<int32_t>(entry);
      Link& link = links_[left];
      if (word[left] == kAbsorbed || link.join.rank != entry >> 32) continue;

      word[left] = link.join.joined;
      word[link.next] = kAbsorbed;
      link.next = links_[link.next].next;
      if (link.next < size) links_[link.next].previous = left;
      if (link.previous >= 0) offer(link.previous);
      offer(left);
    }
  }

 private:
  struct Link {
    int32_t previous;
    int32_t next;
    Join join;  // with the next
  };

  std::vector<Link> links_;     // of the surviving symbols, by position
  std::vector<uint64_t> heap_;  // rank << 32 | position, smallest first; stale entries are skipped when they surface
};

}  // namespace hunch::text
