#pragma once

#include <algorithm>
#include <span>

#include "backends/cpu/step.h"

namespace hunch::cpu {

// Not a multiple of 4 KiB / 4, so that the rows of a tile fall in different cache sets.
inline constexpr int kScoreStride = contract::kKeyChunk + contract::kLanes;

// Consecutive rows of one sequence. A query is a row and one of the query heads that share a key head.
struct RowGroup {
  int first;
  int count;
  int slots;      // one more than the highest provisional slot on their paths
  int chunks;     // of keys, up to the last that any of them sees
  int first_key;  // that any of them sees
  const SequencePages* pages;

  int first_chunk() const { return first_key / contract::kKeyChunk; }
};

// For each query, a softmax over some of its keys, not yet divided.
struct Partials {
  float* weighted;  // [query][padded width]
  SoftmaxSums* sums;
};

// The attention of a row group over one key head, a chunk of keys at a time.
class AttentionTask {
 public:
  struct Scratch {
    float* queries;      // [query][width], rotated and scaled; the caller fills them
    float* slot_scores;  // [query][slot]
    float* scores;       // [query][kScoreStride], by position within the chunk
    float* widened;      // a page of one head's keys or values
  };

  AttentionTask(const Kernels& kernels, std::span<const Sight> rows, const RowGroup& group, const HeadLayout& head,
                int heads_per_row, const Scratch& scratch);

  // Rows that see none of the chunk get nothing.
  void attend(int chunk, const Partials& out);
  // Chunks must come in ascending order.
  void merge(int chunk, const Partials& later, const Partials& merged);

 private:
  int row_count() const { return static_cast<int>(rows_.size()); }
  // Where in the chunk a row's window begins, its keys end, and its committed keys end.
  int hidden(int row) const { return offset_of(rows_[row].first); }
  int visible(int row) const { return offset_of(rows_[row].last->position() + 1); }
  int committed(int row) const { return offset_of(rows_[row].last->prefix); }
  int offset_of(int position) const { return std::clamp(position - start_, 0, contract::kKeyChunk); }
  bool sees_chunk(int row) const { return visible(row) > hidden(row); }
  int slot_at(int row, int offset) const { return rows_[row].last->path[start_ + offset - rows_[row].last->prefix]; }

  void score(const Pages& pages, int index, int count, float* out, size_t stride) const;
  void weigh(int first_row, int end_row, int from, int to, const Pages& pages, int index, float* out) const;
  const std::byte* keys_a_chunk_after(const Pages& pages, int index) const;

  const Kernels& kernels_;
  std::span<const Sight> rows_;
  const SequencePages& pages_;
  const HeadLayout& head_;
  int per_row_;
  int slot_stride_;
  int first_page_key_;  // earlier pages lie before every window, and may be gone
  Scratch s_;
  bool has_slot_scores_ = false;
  int start_ = 0;      // the chunk's first position
  int first_row_ = 0;  // earlier rows end before the chunk
};

}  // namespace hunch::cpu
