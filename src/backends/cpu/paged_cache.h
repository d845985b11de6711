#pragma once

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "backends/contract.h"
#include "backends/cpu/thread_pool.h"
#include "backends/local_stage.h"
#include "base/buffer.h"

namespace hunch::cpu {

inline constexpr int kPagePositions = 64;
static_assert(contract::kKeyChunk % kPagePositions == 0);

// A page holds 64 positions of every layer, as f16. Sequences share pages, and copy one before they write to it.
using Pages = std::vector<std::shared_ptr<Buffer>>;

struct SequencePages {
  Pages committed;    // by position
  Pages provisional;  // by slot
};

// Where one key head's entries lie in every page. Keys are [block of 16 positions][channel][position], so that a lane
// is a key. Values are [position][channel], so that a lane is a channel. Neither product then needs a horizontal sum.
struct HeadLayout {
  size_t start;  // in halves
  int width;
  int padded_width;  // a multiple of 16

  size_t size() const { return size_t{kPagePositions} * (width + padded_width); }
  // The first channel of the key at a position or slot; the others follow 16 apart.
  uint16_t* key(const Pages& pages, int index) const {
    const int lane = index % contract::kLanes;
    return page(pages, index) + (index % kPagePositions - lane) * width + lane;
  }
  uint16_t* value(const Pages& pages, int index) const {
    return page(pages, index) + kPagePositions * width + index % kPagePositions * padded_width;
  }
  uint16_t* page(const Pages& pages, int index) const {
    return pages[index / kPagePositions]->data<uint16_t>() + start;
  }
};

// The keys and values of a stage's sequences. It grows a page at a time, as positions are written.
class PagedCache {
 public:
  explicit PagedCache(std::span<const CacheShape> shapes);

  const HeadLayout& head(Cache cache, int index) const { return heads_[first_heads_[cache.id] + index]; }

  // Makes room for the row's own key and value. The result lasts until the sequence is forgotten.
  const SequencePages& prepare(const Placement& row);
  void promote(SequenceId sequence, std::span<const int> slots, int position, ThreadPool& pool);
  void assign(SequenceId from, SequenceId to, int length);
  void forget(SequenceId sequence) { sequences_.erase(sequence); }
  size_t bytes() const;

 private:
  void make_writable(Pages& pages, int index) const;

  std::vector<HeadLayout> heads_;  // of all layers
  std::vector<size_t> first_heads_;
  size_t page_bytes_ = 0;
  std::map<SequenceId, SequencePages> sequences_;
};

}  // namespace hunch::cpu
