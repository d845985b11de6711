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

// The one division, once any sink has joined.
void finish_softmax(const float* weighted, SoftmaxSums sums, const float* sink, int width, float* out);

// The attention of a row group over one key head, a chunk of keys at a time.
class AttentionTask {
 public:
  // One thread's working memory.
  struct Scratch {
    template <class T>
    using Array = ScratchLayout::Array<T>;

    Scratch() = default;
    Scratch(ScratchLayout& layout, const HeadLayout& head, size_t query_count, int slots);

    Array<float> queries;      // [query][the keys' channels], rotated and scaled
    Array<float> slot_scores;  // [query][slot]
    Array<float> scores;       // [query][kScoreStride], by position within the chunk
    // For quantised keys:
    Array<int16_t> rounded_queries;  // [query][padded width]
    Array<float> query_scales;
    // For quantised values, which have a scale for each block of channels:
    Array<float> value_scales;    // [block][position] of the prefix, and then the same as one row sees them
    Array<int16_t> weights;       // [block][query][kScoreStride], of the committed positions
    Array<int16_t> slot_weights;  // [block][query][slot]
    Array<float> weight_scales;   // [block][query]
    Array<int32_t> sums;          // [query][padded width]
    // For Q4_0:
    Array<int8_t> levels;  // one page's keys or values, unpacked
  };

  AttentionTask(const Kernels& kernels, std::span<const Sight> rows, const RowGroup& group, const HeadLayout& head,
                int heads_per_row, const Scratch& scratch, std::byte* memory);

  // Call once the scratch has the queries. Later tasks with the same queries and memory need not.
  void prepare_queries() const;
  // Rows that see none of the chunk get nothing.
  void attend(int chunk, const Partials& out);
  // Chunks must come in ascending order.
  void merge(int chunk, const Partials& later, const Partials& merged);

 private:
  int row_count() const { return static_cast<int>(rows_.size()); }
  int query_count() const { return row_count() * per_row_; }
  // Where in the chunk a row's window begins, its keys end, and its committed keys end.
  int hidden(int row) const { return offset_of(rows_[row].first); }
  int visible(int row) const { return offset_of(rows_[row].last->position() + 1); }
  int committed(int row) const { return offset_of(rows_[row].last->prefix); }
  int skipped() const { return offset_of(first_page_key_); }  // adding their weights of zero would change no bit
  int offset_of(int position) const { return std::clamp(position - start_, 0, contract::kKeyChunk); }
  bool sees_chunk(int row) const { return visible(row) > hidden(row); }
  bool sees_whole_chunk(int row) const { return hidden(row) == 0 && committed(row) == contract::kKeyChunk; }
  int slot_at(int row, int offset) const { return rows_[row].last->path[start_ + offset - rows_[row].last->prefix]; }

  template <class Kind, class Work>
  void for_each_run(Kind kind_of, Work work) const;
  void score(const Pages& pages, int index, int count, float* out, size_t stride) const;
  const int8_t* levels_of(const EntryLayout& layout, const Pages& pages, int index, int positions) const;
  void weigh_floats(float* out) const;
  void weigh(int first_row, int end_row, int from, int to, const Pages& pages, int index, float* out) const;
  void weigh_integers(float* out) const;
  const float* value_scales_of(int row) const;
  void round_weights(int first_query, int queries) const;
  void add_values(const Pages& pages, int index, int count, const int16_t* weights, size_t stride) const;
  const std::byte* keys_a_chunk_after(const Pages& pages, int index) const;

  const Kernels& kernels_;
  std::span<const Sight> rows_;
  const SequencePages& pages_;
  const HeadLayout& head_;
  int per_row_;
  int slots_;
  int slot_stride_;
  int first_page_key_;  // earlier pages lie before every window, and may be gone
  const Scratch& s_;
  std::byte* memory_;
  bool has_slot_scores_ = false;
  int start_ = 0;      // the chunk's first position
  int first_row_ = 0;  // earlier rows end before the chunk
};

}  // namespace hunch::cpu
