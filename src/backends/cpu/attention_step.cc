#include "backends/cpu/attention_step.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "backends/cpu/work_queue.h"

namespace hunch::cpu {
namespace {

using contract::kKeyChunk;
using contract::kLanes;

// The queries that share each load of a key. Their scores for a chunk take 1 KiB each, and should stay near L1.
constexpr int kQueriesPerTask = 24;
// Not a multiple of 4 KiB / 4, so that the rows of a tile fall in different cache sets.
constexpr int kScoreStride = kKeyChunk + kLanes;

// Consecutive rows of one sequence.
struct RowGroup {
  int first;
  int count;
  int slots;  // one more than the highest provisional slot on their paths
};

// One thread's memory. A query is a row and one of the query heads that share the key head.
struct Scratch {
  float* queries;      // [query][width], rotated and scaled
  float* slot_scores;  // [query][slot]
  float* scores;       // [query][kScoreStride], by position within the chunk
  float* chunk;        // [query][padded width], the chunk's weighted values
  float* merged;       // likewise, for all chunks so far
  SoftmaxSums* chunk_sums;
  SoftmaxSums* merged_sums;
};

// The attention of a row group over one key head.
class Task {
 public:
  Task(const Pass& pass, const RowGroup& group, const HeadLayout& head, int heads_per_row, const Scratch& scratch)
      : pass_(pass),
        rows_(pass.rows.subspan(group.first, group.count)),
        pages_(*pass.pages[group.first]),
        head_(head),
        per_row_(heads_per_row),
        slot_stride_(round_up(group.slots, kLanes)),
        s_(scratch) {}

  // From s_.queries to s_.merged and s_.merged_sums.
  void run() {
    score(pages_.provisional, 0, slot_stride_, s_.slot_scores, slot_stride_);
    int length = 0;
    for (const Placement& row : rows_) length = std::max(length, row.position() + 1);
    for (start_ = 0; start_ < length; start_ += kKeyChunk) {
      while (visible(first_row_) == 0) ++first_row_;
      attend_chunk();
    }
  }

 private:
  int row_count() const { return static_cast<int>(rows_.size()); }
  // How many of the chunk's positions a row sees, and how many of those are committed.
  int visible(int row) const { return std::clamp(rows_[row].position() + 1 - start_, 0, kKeyChunk); }
  int committed(int row) const { return std::clamp(rows_[row].prefix - start_, 0, kKeyChunk); }
  int slot_at(int row, int offset) const { return rows_[row].path[start_ + offset - rows_[row].prefix]; }

  void attend_chunk() {
    // Prefixes never shrink along a segment.
    const int shared = committed(first_row_);
    score(pages_.committed, start_, committed(row_count() - 1), s_.scores, kScoreStride);

    for (int row = first_row_; row < row_count(); ++row) {
      for (int query = row * per_row_; query < (row + 1) * per_row_ && visible(row) > 0; ++query) {
        // Moving the path's scores to their positions gives the row that plain decoding would have.
        float* scores = s_.scores + query * kScoreStride;
        for (int at = committed(row); at < visible(row); ++at)
          scores[at] = s_.slot_scores[query * slot_stride_ + slot_at(row, at)];
        s_.chunk_sums[query] = pass_.kernels.exponentiate(scores, visible(row));
      }
    }

    // The shared prefix for all rows at once, then each row's own keys, in the same accumulators.
    std::fill_n(s_.chunk, row_count() * per_row_ * head_.padded_width, 0);
    weigh(first_row_, row_count(), 0, shared, pages_.committed, start_);
    for (int row = first_row_; row < row_count(); ++row) {
      if (visible(row) == 0) continue;
      weigh(row, row + 1, shared, committed(row), pages_.committed, start_ + shared);
      for (int at = committed(row); at < visible(row);) {
        const int first = at++;
        while (at < visible(row) && slot_at(row, at) == slot_at(row, at - 1) + 1) ++at;
        weigh(row, row + 1, first, at, pages_.provisional, slot_at(row, first));
      }
      for (int query = row * per_row_; query < (row + 1) * per_row_; ++query) merge(query);
    }
  }

  // Scores `count` keys from `index` on, which starts a page. Unused lanes get values that nothing reads.
  void score(const Pages& pages, int index, int count, float* out, size_t stride) const {
    const int first_query = first_row_ * per_row_;
    const size_t width = head_.width;
    for (int done = 0; done < count; done += kPagePositions) {
      pass_.kernels.product_f16({.a = s_.queries + first_query * width,
                                 .a_stride = width,
                                 .rows = row_count() * per_row_ - first_query,
                                 .b = head_.key(pages, index + done),
                                 .b_step = kLanes,
                                 .b_block = kLanes * width,
                                 .blocks = ceil_div(std::min(count - done, kPagePositions), kLanes),
                                 .depth = head_.width,
                                 .c = out + first_query * stride + done,
                                 .c_stride = stride,
                                 .accumulate = false,
                                 .prefetch = head_.value(pages, index + done)});
    }
  }

  // Adds the values from `index` on, weighted by the chunk's scores `from` to `to` - 1.
  void weigh(int first_row, int end_row, int from, int to, const Pages& pages, int index) const {
    const size_t width = head_.padded_width;
    while (from < to) {
      const int count = std::min(to - from, kPagePositions - index % kPagePositions);
      pass_.kernels.product_f16({.a = s_.scores + first_row * per_row_ * kScoreStride + from,
                                 .a_stride = kScoreStride,
                                 .rows = (end_row - first_row) * per_row_,
                                 .b = head_.value(pages, index),
                                 .b_step = width,
                                 .b_block = kLanes,
                                 .blocks = head_.padded_width / kLanes,
                                 .depth = count,
                                 .c = s_.chunk + first_row * per_row_ * width,
                                 .c_stride = width,
                                 .accumulate = true,
                                 .prefetch = count == kPagePositions ? keys_a_chunk_after(pages, index) : nullptr});
      from += count;
      index += count;
    }
  }

  // Pages are far apart, which defeats the hardware's prefetcher. After the last chunk comes the next head's first.
  const uint16_t* keys_a_chunk_after(const Pages& pages, int index) const {
    if (index + kKeyChunk < pages.size() * kPagePositions) return head_.key(pages, index + kKeyChunk);
    return head_.key(pages, index % kKeyChunk) + head_.size();
  }

  void merge(int query) const {
    const float* chunk = s_.chunk + query * head_.padded_width;
    float* merged = s_.merged + query * head_.padded_width;
    const SoftmaxSums later = s_.chunk_sums[query];
    SoftmaxSums& sums = s_.merged_sums[query];
    if (start_ == 0) {
      std::copy_n(chunk, head_.width, merged);
      sums = later;
      return;
    }
    float factors[kLanes] = {sums.maximum, later.maximum};
    sums.maximum = pass_.kernels.exponentiate(factors, 2).maximum;
    sums.total = sums.total * factors[0] + later.total * factors[1];
    for (int c = 0; c < head_.width; ++c) merged[c] = merged[c] * factors[0] + chunk[c] * factors[1];
  }

  const Pass& pass_;
  std::span<const Placement> rows_;
  const SequencePages& pages_;
  HeadLayout head_;
  int per_row_;
  int slot_stride_;
  Scratch s_;
  int start_ = 0;      // the chunk's first position
  int first_row_ = 0;  // earlier rows end before the chunk
};

class AttentionStep final : public Step {
 public:
  AttentionStep(Heads queries, Cache cache, int heads, Value result)
      : queries_(queries), cache_(cache), heads_(heads), result_(result) {}

  ScratchNeeds prepare(const Pass& pass) override {
    const int key_heads = pass.graph.caches()[cache_.id].heads;
    per_row_ = heads_ / key_heads;
    const int max_rows = std::max(kQueriesPerTask / per_row_, 1);
    int slots = 0;
    groups_.clear();
    for (int row = 0; row < pass.rows.size(); ++row) {
      if (row == 0 || pass.pages[row] != pass.pages[row - 1] || groups_.back().count == max_rows)
        groups_.push_back({row, 0, 0});
      RowGroup& group = groups_.back();
      ++group.count;
      for (const int slot : pass.rows[row].path) group.slots = std::max(group.slots, slot + 1);
      slots = std::max(slots, group.slots);
    }
    tasks_.reset(key_heads * static_cast<int>(groups_.size()), pass.pool.size());

    const size_t queries = size_t{1} * max_rows * per_row_;
    const size_t width = pass.cache.head(cache_, 0).padded_width;
    ScratchLayout layout;
    floats_ = {layout.add<float>(queries * width), layout.add<float>(queries * round_up(slots, kLanes)),
               layout.add<float>(queries * kScoreStride), layout.add<float>(queries * width),
               layout.add<float>(queries * width)};
    sums_ = {layout.add<SoftmaxSums>(queries), layout.add<SoftmaxSums>(queries)};
    return {.per_thread = layout.bytes()};
  }

  void run(const Pass& pass, int thread) override {
    std::byte* memory = pass.scratch[thread];
    const Scratch scratch{floats_[0].in(memory), floats_[1].in(memory), floats_[2].in(memory), floats_[3].in(memory),
                          floats_[4].in(memory), sums_[0].in(memory),   sums_[1].in(memory)};
    while (const auto task = tasks_.take(thread)) {
      const RowGroup& group = groups_[*task % groups_.size()];
      const int key_head = *task / static_cast<int>(groups_.size());
      const HeadLayout head = pass.cache.head(cache_, key_head);
      const auto row_of = [&](int query) { return group.first + query / per_row_; };
      const auto head_of = [&](int query) { return key_head * per_row_ + query % per_row_; };

      const float scale = 1 / std::sqrt(static_cast<float>(head.width));
      for (int query = 0; query < group.count * per_row_; ++query) {
        float* channels = scratch.queries + query * head.width;
        queries_.read(pass, row_of(query), head_of(query), head.width, channels);
        for (int c = 0; c < head.width; ++c) channels[c] *= scale;
      }
      Task(pass, group, head, per_row_, scratch).run();
      for (int query = 0; query < group.count * per_row_; ++query) {
        const float* merged = scratch.merged + query * head.padded_width;
        const float total = scratch.merged_sums[query].total;
        float* out = pass.row(result_, row_of(query)) + head_of(query) * head.width;
        for (int c = 0; c < head.width; ++c) out[c] = merged[c] / total;
      }
    }
  }

 private:
  Heads queries_;
  Cache cache_;
  int heads_;
  Value result_;

  int per_row_ = 1;
  std::vector<RowGroup> groups_;
  std::array<ScratchLayout::Array<float>, 5> floats_;  // in the order of Scratch
  std::array<ScratchLayout::Array<SoftmaxSums>, 2> sums_;
  WorkQueue tasks_;
};

}  // namespace

std::unique_ptr<Step> attention_step(Heads queries, Cache cache, int heads, Value result) {
  return std::make_unique<AttentionStep>(queries, cache, heads, result);
}

}  // namespace hunch::cpu
