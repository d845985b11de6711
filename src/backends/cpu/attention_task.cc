#include "backends/cpu/attention_task.h"

#include <limits>
#include <utility>

#include "backends/nibbles.h"
#include "backends/scalar_math.h"
#include "base/half.h"

namespace hunch::cpu {

using contract::kKeyChunk;
using contract::kLanes;

namespace {

// Kernels score whole runs of this many keys.
int slot_stride_for(int slots) { return round_up(slots, contract::kBlock); }

// To request one page of `wanted` during the products with one page of `read`.
int prefetch_pace(const EntryLayout& wanted, const EntryLayout& read) {
  return static_cast<int>(wanted.bytes()) / read.channels;
}

size_t unpacked_bytes(const EntryLayout& layout) { return layout.has_nibbles() ? kPagePositions * layout.channels : 0; }

}  // namespace

void finish_softmax(const float* weighted, SoftmaxSums sums, const float* sink, int width, float* out) {
  const auto [keep, total] =
      sink == nullptr ? scalar::Normaliser{1, sums.total} : scalar::with_sink(sums.maximum, sums.total, *sink);
  for (int c = 0; c < width; ++c) out[c] = weighted[c] * keep / total;
}

AttentionTask::Scratch::Scratch(ScratchLayout& layout, const HeadLayout& head, size_t query_count, int slots)
    : queries(layout.add<float>(query_count * head.keys.channels)),
      slot_scores(layout.add<float>(query_count * slot_stride_for(slots))),
      scores(layout.add<float>(query_count * kScoreStride)),
      rounded_queries(layout.add<int16_t>(query_count * head.keys.blocks() * contract::kBlock)),
      query_scales(layout.add<float>(query_count)),
      value_scales(layout.add<float>(size_t{2} * head.values.blocks() * kKeyChunk)),
      weights(layout.add<int16_t>(query_count * head.values.blocks() * kScoreStride)),
      slot_weights(layout.add<int16_t>(query_count * head.values.blocks() * slot_stride_for(slots))),
      weight_scales(layout.add<float>(query_count * head.values.blocks())),
      sums(layout.add<int32_t>(query_count * head.values.blocks() * contract::kBlock)),
      levels(layout.add<int8_t>(std::max(unpacked_bytes(head.keys), unpacked_bytes(head.values)))) {}

AttentionTask::AttentionTask(const Kernels& kernels, std::span<const Sight> rows, const RowGroup& group,
                             const HeadLayout& head, int heads_per_row, const Scratch& scratch, std::byte* memory)
    : kernels_(kernels),
      rows_(rows.subspan(group.first, group.count)),
      pages_(*group.pages),
      head_(head),
      per_row_(heads_per_row),
      slots_(group.slots),
      slot_stride_(slot_stride_for(group.slots)),
      first_page_key_(group.first_key / kPagePositions * kPagePositions),
      s_(scratch),
      memory_(memory) {}

void AttentionTask::prepare_queries() const {
  const int width = head_.keys.channels;
  for (int query = 0; head_.keys.is_quantized() && query < query_count(); ++query) {
    float* floats = s_.queries.in(memory_) + query * width;
    if (head_.keys.has_nibbles()) scalar::hadamard_rotate(std::span(floats, head_.width));
    std::fill(floats + head_.width, floats + width, 0);
    s_.query_scales.in(memory_)[query] =
        kernels_.round_to_limit(floats, width, contract::kMaxShort, s_.rounded_queries.in(memory_) + query * width);
  }
}

// Calls work(kind, first query, queries) for each run of neighbouring rows of one kind.
template <class Kind, class Work>
void AttentionTask::for_each_run(Kind kind_of, Work work) const {
  for (int first = 0, end = 0; first < row_count(); first = end) {
    const auto kind = kind_of(first);
    while (++end < row_count() && kind_of(end) == kind) {
    }
    work(kind, first * per_row_, (end - first) * per_row_);
  }
}

void AttentionTask::attend(int chunk, const Partials& out) {
  start_ = chunk * kKeyChunk;
  while (visible(first_row_) == 0) ++first_row_;
  float* const slot_scores = s_.slot_scores.in(memory_);
  // Prefixes never shrink along a segment.
  score(pages_.committed, start_ + skipped(), committed(row_count() - 1) - skipped(), s_.scores.in(memory_) + skipped(),
        kScoreStride);

  for (int row = first_row_; row < row_count(); ++row) {
    if (visible(row) > committed(row) && !std::exchange(has_slot_scores_, true))
      score(pages_.provisional, 0, slots_, slot_scores, slot_stride_);
    for (int query = row * per_row_; query < (row + 1) * per_row_ && sees_chunk(row); ++query) {
      // Moving the path's scores to their positions gives the row that plain decoding would have.
      float* scores = s_.scores.in(memory_) + query * kScoreStride;
      for (int at = committed(row); at < visible(row); ++at)
        scores[at] = slot_scores[query * slot_stride_ + slot_at(row, at)];
      std::fill_n(scores, hidden(row), -std::numeric_limits<float>::infinity());
    }
  }
  for_each_run([&](int row) { return sees_chunk(row) ? visible(row) : 0; },
               [&](int count, int query, int queries) {
                 if (count > 0)
                   kernels_.exponentiate(s_.scores.in(memory_) + query * kScoreStride, kScoreStride, queries, count,
                                         out.sums + query);
               });
  head_.values.is_quantized() ? weigh_integers(out.weighted) : weigh_floats(out.weighted);
}

// Scores `count` keys from `index` on, which starts a page. Unused lanes get values that nothing reads.
void AttentionTask::score(const Pages& pages, int index, int count, float* out, size_t stride) const {
  const EntryLayout& keys = head_.keys;
  const int first_query = first_row_ * per_row_, queries = query_count() - first_query;
  const size_t width = keys.channels;
  for (int done = 0; done < count; done += kPagePositions, index += kPagePositions) {
    const int positions = std::min(count - done, kPagePositions);
    const std::byte* ahead = head_.values.page(pages, index);
    float* const scores = out + first_query * stride + done;
    if (keys.is_quantized()) {
      const PairProduct product{.a = s_.rounded_queries.in(memory_) + first_query * width,
                                .a_stride = width,
                                .rows = queries,
                                .levels = levels_of(keys, pages, index, kPagePositions),
                                .columns = round_up(positions, contract::kBlock),
                                .prefetch = {ahead, prefetch_pace(head_.values, keys)}};
      kernels_.quantized.score_keys({product, keys.blocks(), keys.scales(pages, index),
                                     s_.query_scales.in(memory_) + first_query, scores, stride});
      continue;
    }
    kernels_.product_f16({.a = s_.queries.in(memory_) + first_query * width,
                          .a_stride = width,
                          .rows = queries,
                          .b = keys.page(pages, index),
                          .b_step = kLanes,
                          .b_block = kLanes * width,
                          .blocks = ceil_div(positions, kLanes),
                          .depth = keys.channels,
                          .c = scores,
                          .c_stride = stride,
                          .accumulate = false,
                          .prefetch = ahead});
  }
}

// Of the first positions of the page that starts at `index`. Nibbles are unpacked into L1, once for all queries.
const int8_t* AttentionTask::levels_of(const EntryLayout& layout, const Pages& pages, int index, int positions) const {
  if (!layout.has_nibbles()) return layout.elements<int8_t>(pages, index);
  int8_t* const levels = s_.levels.in(memory_);
  kernels_.quantized.unpack_nibbles({.nibbles = layout.page(pages, index),
                                     .bytes = size_t{1} * positions * layout.entry_bytes(),
                                     .run = size_t{contract::kBlock / 2} * layout.group,
                                     .levels = levels});
  return levels;
}

// The shared prefix for all rows at once, then each row's own keys, in the same accumulators.
void AttentionTask::weigh_floats(float* out) const {
  const int shared = std::max(committed(first_row_), skipped());
  std::fill_n(out, query_count() * head_.values.channels, 0);
  weigh(first_row_, row_count(), skipped(), shared, pages_.committed, start_ + skipped(), out);
  for (int row = first_row_; row < row_count(); ++row) {
    if (!sees_chunk(row)) continue;
    weigh(row, row + 1, shared, committed(row), pages_.committed, start_ + shared, out);
    for (int at = committed(row); at < visible(row);) {
      const int first = at++;
      while (at < visible(row) && slot_at(row, at) == slot_at(row, at - 1) + 1) ++at;
      weigh(row, row + 1, first, at, pages_.provisional, slot_at(row, first), out);
    }
  }
}

// Adds the values from `index` on, weighted by the chunk's scores `from` to `to` - 1.
void AttentionTask::weigh(int first_row, int end_row, int from, int to, const Pages& pages, int index,
                          float* out) const {
  const EntryLayout& values = head_.values;
  const size_t width = values.channels;
  for (int count = 0; from < to; from += count, index += count) {
    count = std::min(to - from, kPagePositions - index % kPagePositions);
    kernels_.product_f16(
        {.a = s_.scores.in(memory_) + first_row * per_row_ * kScoreStride + from,
         .a_stride = kScoreStride,
         .rows = (end_row - first_row) * per_row_,
         .b = values.elements<uint16_t>(pages, index),
         .b_step = width,
         .b_block = kLanes,
         .blocks = values.channels / kLanes,
         .depth = count,
         .c = out + first_row * per_row_ * width,
         .c_stride = width,
         .accumulate = true,
         .prefetch = count == kPagePositions ? keys_a_chunk_after(pages, index) : values.page(pages, index)});
  }
}

// Integer sums have no order. So all rows take all positions and all slots, with weights of zero where they see
// nothing.
void AttentionTask::weigh_integers(float* out) const {
  const EntryLayout& values = head_.values;
  const int blocks = values.blocks(), end = committed(row_count() - 1);
  for (int at = skipped(); at < end; at += kPagePositions) {
    for (int block = 0; block < blocks; ++block)
      kernels_.from_f16(values.scales(pages_.committed, start_ + at) + block * kPagePositions, kPagePositions,
                        s_.value_scales.in(memory_) + block * kKeyChunk + at);
  }
  if (has_slot_scores_) std::fill_n(s_.slot_weights.in(memory_), blocks * query_count() * slot_stride_, 0);
  // Rows that see all of the chunk in the prefix have the same scales, and each other row has its own.
  for_each_run([&](int row) { return sees_whole_chunk(row) ? -1 : row; },
               [&](int /*kind*/, int query, int queries) { round_weights(query, queries); });

  int32_t* const sums = s_.sums.in(memory_);
  std::fill_n(sums, query_count() * values.channels, 0);
  add_values(pages_.committed, start_ + skipped(), end - skipped(), s_.weights.in(memory_) + skipped(), kScoreStride);
  if (has_slot_scores_) add_values(pages_.provisional, 0, slots_, s_.slot_weights.in(memory_), slot_stride_);

  for (int query = first_row_ * per_row_; query < query_count(); ++query) {
    for (int block = 0; block < blocks; ++block) {
      const float scale = s_.weight_scales.in(memory_)[block * query_count() + query];
      const int first = query * values.channels + block * contract::kBlock;
      for (int i = 0; i < contract::kBlock; ++i) out[first + i] = static_cast<float>(sums[first + i]) * scale;
    }
  }
}

// As [block][position], with zeros where the row sees nothing, up to a whole vector.
const float* AttentionTask::value_scales_of(int row) const {
  const EntryLayout& values = head_.values;
  float* const shared = s_.value_scales.in(memory_);
  if (sees_whole_chunk(row)) return shared;
  float* const own = shared + values.blocks() * kKeyChunk;
  const int tail = std::max(hidden(row), committed(row));
  for (int block = 0, first = 0; block < values.blocks(); ++block, first += kKeyChunk) {
    std::fill_n(own + first, hidden(row), 0);
    std::fill(own + first + visible(row), own + first + round_up(visible(row), kLanes), 0);
    std::copy(shared + first + hidden(row), shared + first + tail, own + first + hidden(row));
    for (int at = tail; at < visible(row); ++at)
      own[first + at] = f16_to_float(values.scales(pages_.provisional, slot_at(row, at))[block * kPagePositions]);
  }
  return own;
}

void AttentionTask::round_weights(int first_query, int queries) const {
  const int blocks = head_.values.blocks(), row = first_query / per_row_;
  const float* const scales = value_scales_of(row);
  // A row that sees none of the chunk has no weights to round.
  const int seen = sees_chunk(row) ? visible(row) : 0, in_prefix = std::min(seen, committed(row));
  const int end = round_up(committed(row_count() - 1), kTermsATurn);
  for (int block = 0; block < blocks; ++block) {
    const int first = block * query_count() + first_query;
    int16_t* weights = s_.weights.in(memory_) + first * kScoreStride;
    const float scale =
        kernels_.round_weights({s_.scores.in(memory_) + first_query * kScoreStride, kScoreStride, queries,
                                scales + block * kKeyChunk, round_up(seen, kLanes), weights, kScoreStride});
    std::fill_n(s_.weight_scales.in(memory_) + first, queries, scale);
    for (int query = 0; in_prefix < kKeyChunk && query < queries; ++query, weights += kScoreStride) {
      for (int at = in_prefix; at < seen; ++at)
        s_.slot_weights.in(memory_)[(first + query) * slot_stride_ + slot_at(row, at)] = weights[at];
      std::fill(weights + in_prefix, weights + end, 0);
    }
  }
}

// Adds `count` values from `index` on, which starts a page.
void AttentionTask::add_values(const Pages& pages, int index, int count, const int16_t* weights, size_t stride) const {
  const EntryLayout& values = head_.values;
  const int first_query = first_row_ * per_row_;
  for (int done = 0; done < count; done += kPagePositions, index += kPagePositions) {
    const int positions = round_up(std::min(count - done, kPagePositions), kTermsATurn);
    const PairProduct product{.a = weights + first_query * stride + done,
                              .a_stride = stride,
                              .rows = query_count() - first_query,
                              .levels = levels_of(values, pages, index, positions),
                              .columns = values.channels,
                              .prefetch = {keys_a_chunk_after(pages, index), prefetch_pace(head_.keys, values)}};
    kernels_.quantized.weigh_values(
        {product, query_count() * stride, positions, s_.sums.in(memory_) + first_query * values.channels});
  }
}

// Pages are far apart, which defeats the hardware's prefetcher. After the last chunk comes the next head's first.
const std::byte* AttentionTask::keys_a_chunk_after(const Pages& pages, int index) const {
  if (index + kKeyChunk < pages.size() * kPagePositions) return head_.keys.page(pages, index + kKeyChunk);
  const int first = &pages == &pages_.committed ? first_page_key_ : 0;
  return head_.values.page(pages, first + (index - first) % kKeyChunk) + head_.values.bytes();
}

void AttentionTask::merge(int chunk, const Partials& later, const Partials& merged) {
  start_ = chunk * kKeyChunk;
  enum class Part { none, first, further };
  const int width = head_.values.channels;
  const auto part_of = [&](int row) {
    return !sees_chunk(row) ? Part::none : chunk == rows_[row].first / kKeyChunk ? Part::first : Part::further;
  };
  for_each_run(part_of, [&](Part part, int query, int queries) {
    const float* added = later.weighted + query * width;
    float* weighted = merged.weighted + query * width;
    if (part == Part::further)
      kernels_.merge_softmax({queries, width, added, later.sums + query, weighted, merged.sums + query});
    if (part != Part::first) return;
    std::copy_n(added, queries * width, weighted);
    std::copy_n(later.sums + query, queries, merged.sums + query);
  });
}

}  // namespace hunch::cpu
