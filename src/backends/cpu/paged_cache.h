#pragma once

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "backends/contract.h"
#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/thread_pool.h"
#include "backends/local_stage.h"
#include "base/arithmetic.h"
#include "base/buffer.h"
#include "graph/backend.h"

namespace hunch::cpu {

static_assert(contract::kKeyChunk % kPagePositions == 0 && kPagePositions == Stretch::kPage);

// A page holds 64 positions of every layer. Sequences share pages, and copy one before they write to it. A page that
// has slid out of the window is null.
using Pages = std::vector<std::shared_ptr<Buffer>>;

struct SequencePages {
  Pages committed;    // by position
  Pages provisional;  // by slot
  bool has_tree = false;
  std::vector<uint16_t> slot_rows;  // [slot][row cache], since a page has no room for a pooled row at every slot
};

// Where one head's keys, or its values, lie in every page: the elements, and after quantised ones an f16 scale for each
// 32 channels, as [block of channels][position]. Q4_0 lies as Q8_0 would with half the channels: byte i of a block has
// channel i in its low nibble, and channel i + 16 in its high one.
struct EntryLayout {
  size_t start;  // in bytes
  CacheType type;
  int channels;
  // The elements are [group of positions][unit of channels][position][the unit's bytes].
  int group;
  int unit_bytes;

  bool is_quantized() const { return type != CacheType::f16; }
  bool has_nibbles() const { return type == CacheType::q4_0; }  // of rotated heads
  int blocks() const { return is_quantized() ? channels / contract::kBlock : 0; }
  int entry_bytes() const { return has_nibbles() ? channels / 2 : is_quantized() ? channels : 2 * channels; }
  int units() const { return entry_bytes() / unit_bytes; }
  size_t bytes() const { return kPagePositions * (entry_bytes() + sizeof(uint16_t) * blocks()); }

  // The first unit of a position or slot; the others follow `group` units apart.
  template <class T>
  T* elements(const Pages& pages, int index) const {
    const int lane = index & (group - 1);
    return reinterpret_cast<T*>(page(pages, index) + (index % kPagePositions - lane) * entry_bytes() +
                                lane * unit_bytes);
  }
  // Likewise its first scale; the others follow kPagePositions apart.
  uint16_t* scales(const Pages& pages, int index) const {
    return reinterpret_cast<uint16_t*>(page(pages, index) + kPagePositions * entry_bytes()) + index % kPagePositions;
  }
  // Of the page that holds `index`.
  std::byte* page(const Pages& pages, int index) const { return pages[index / kPagePositions]->data() + start; }
};

// Keys lie so that a lane is a key, and values so that a lane is a channel. Neither product then needs a horizontal
// sum. In a quantised cache, a lane has two terms of its sum, as PairProduct describes.
struct HeadLayout {
  EntryLayout keys;
  EntryLayout values;
  int width;
};

// Where a row cache lies in every page, as whole rows of f16, or of int8 and then an f16 scale for each 32. It has
// int8 under Q4_0 too: one row stands for all heads' keys and values, so it is small and its errors reach every head.
struct RowLayout {
  size_t start;       // in bytes
  size_t slot_start;  // in units of 16 bits, as are these two
  size_t slot_stride;
  int width;
  int block;
  bool is_quantized;

  size_t row_size() const { return is_quantized ? width / 2 + ceil_div(width, contract::kBlock) : width; }
  bool keeps(int position) const { return (position + 1) % block == 0; }
  uint16_t* committed(const Pages& pages, int position) const {
    return reinterpret_cast<uint16_t*>(pages[position / kPagePositions]->data() + start) +
           position % kPagePositions / block * row_size();
  }
  uint16_t* provisional(const SequencePages& pages, int slot) const {
    return const_cast<uint16_t*>(&pages.slot_rows[slot * slot_stride + slot_start]);
  }
  // At a position on the node's path.
  uint16_t* row(const SequencePages& pages, const Placement& place, int position) const {
    return position < place.prefix ? committed(pages.committed, position)
                                   : provisional(pages, place.path[position - place.prefix]);
  }
};

// The keys and values of a stage's sequences, for either its full or its sliding layers. It grows a page at a time, as
// positions are written.
class PagedCache {
 public:
  enum class Layers { full, sliding };

  PagedCache(std::span<const CacheShape> shapes, CacheTypes types, Layers layers);
  PagedCache(const PagedCache&) = delete;  // its pages return to it

  const HeadLayout& head(Cache cache, int index) const { return heads_[first_heads_[cache.id] + index]; }
  const RowLayout& rows(Cache cache) const { return rows_.at(cache.id); }

  // Makes room for the row's own key and value. The result lasts until the sequence is forgotten.
  const SequencePages& prepare(const Placement& row);
  void promote(SequenceId sequence, std::span<const int> slots, int position, ThreadPool& pool);
  void assign(SequenceId from, SequenceId to, int length);
  void forget(SequenceId sequence) { sequences_.erase(sequence); }
  // Gives up the pages that no position from `length` on can reach.
  void slide(SequenceId sequence, int length);
  // The stretch's page, or for sliding layers all that are within reach of its end.
  void save(SequenceId sequence, Stretch stretch, std::string& bytes) const;
  void restore(SequenceId sequence, Stretch stretch, std::string_view& bytes);
  size_t pages(Selection selection) const;
  size_t sequences(Selection selection) const;
  int window() const { return window_; }
  size_t page_bytes() const { return page_bytes_; }
  size_t fresh_pages() const { return fresh_pages_; }

 private:
  std::shared_ptr<Buffer> new_page();
  int first_page_of(Stretch stretch) const;
  Pages take_idle_provisional();
  void make_writable(Pages& pages, int index);

  std::vector<HeadLayout> heads_;  // of all layers
  std::vector<size_t> first_heads_;
  std::map<int, RowLayout> rows_;  // by cache
  size_t slot_size_ = 0;
  int window_ = 0;  // the longest
  size_t page_bytes_ = 0;
  size_t pages_in_use_ = 0;
  size_t fresh_pages_ = 0;
  std::vector<Buffer> spare_pages_;  // fresh memory costs a fault for each part of it
  std::map<SequenceId, SequencePages> sequences_;
};

}  // namespace hunch::cpu
