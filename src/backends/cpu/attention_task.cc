#include "backends/cpu/attention_task.h"

#include <limits>
#include <utility>

namespace hunch::cpu {

using contract::kKeyChunk;
using contract::kLanes;

AttentionTask::AttentionTask(const Kernels& kernels, std::span<const Sight> rows, const RowGroup& group,
                             const HeadLayout& head, int heads_per_row, const Scratch& scratch)
    : kernels_(kernels),
      rows_(rows.subspan(group.first, group.count)),
      pages_(*group.pages),
      head_(head),
      per_row_(heads_per_row),
      slot_stride_(round_up(group.slots, kLanes)),
      first_page_key_(group.first_key / kPagePositions * kPagePositions),
      s_(scratch) {}

void AttentionTask::attend(int chunk, const Partials& out) {
  start_ = chunk * kKeyChunk;
  while (visible(first_row_) == 0) ++first_row_;
  // Prefixes never shrink along a segment.
  const int skipped = offset_of(first_page_key_);  // adding their weights of zero would change no bit
  const int shared = std::max(committed(first_row_), skipped);
  score(pages_.committed, start_ + skipped, committed(row_count() - 1) - skipped, s_.scores + skipped, kScoreStride);

  for (int row = first_row_; row < row_count(); ++row) {
    if (visible(row) > committed(row) && !std::exchange(has_slot_scores_, true))
      score(pages_.provisional, 0, slot_stride_, s_.slot_scores, slot_stride_);
    for (int query = row * per_row_; query < (row + 1) * per_row_ && sees_chunk(row); ++query) {
      // Moving the path's scores to their positions gives the row that plain decoding would have.
      float* scores = s_.scores + query * kScoreStride;
      for (int at = committed(row); at < visible(row); ++at)
        scores[at] = s_.slot_scores[query * slot_stride_ + slot_at(row, at)];
      std::fill_n(scores, hidden(row), -std::numeric_limits<float>::infinity());
      out.sums[query] = kernels_.exponentiate(scores, visible(row));
    }
  }

  // The shared prefix for all rows at once, then each row's own keys, in the same accumulators.
  std::fill_n(out.weighted, row_count() * per_row_ * head_.padded_width(), 0);
  weigh(first_row_, row_count(), skipped, shared, pages_.committed, start_ + skipped, out.weighted);
  for (int row = first_row_; row < row_count(); ++row) {
    if (!sees_chunk(row)) continue;
    weigh(row, row + 1, shared, committed(row), pages_.committed, start_ + shared, out.weighted);
    for (int at = committed(row); at < visible(row);) {
      const int first = at++;
      while (at < visible(row) && slot_at(row, at) == slot_at(row, at - 1) + 1) ++at;
      weigh(row, row + 1, first, at, pages_.provisional, slot_at(row, first), out.weighted);
    }
  }
}

// Scores `count` keys from `index` on, which starts a page. Unused lanes get values that nothing reads.
void AttentionTask::score(const Pages& pages, int index, int count, float* out, size_t stride) const {
  const EntryLayout& keys = head_.keys;
  const int first_query = first_row_ * per_row_;
  const size_t width = keys.channels;
  for (int done = 0; done < count; done += kPagePositions, index += kPagePositions) {
    const std::byte* ahead = head_.values.page(pages, index);
    Product product{.a = s_.queries + first_query * width,
                    .a_stride = width,
                    .rows = row_count() * per_row_ - first_query,
                    .b = keys.is_quantized ? static_cast<const void*>(s_.widened) : keys.page(pages, index),
                    .b_step = kLanes,
                    .b_block = kLanes * width,
                    .blocks = ceil_div(std::min(count - done, kPagePositions), kLanes),
                    .depth = keys.channels,
                    .c = out + first_query * stride + done,
                    .c_stride = stride,
                    .accumulate = false,
                    .prefetch = keys.is_quantized ? nullptr : ahead};
    if (keys.is_quantized)
      kernels_.widen_keys({keys.elements<int8_t>(pages, index), keys.scales(pages, index), product.blocks,
                           keys.channels, s_.widened, ahead});
    (keys.is_quantized ? kernels_.product_f32 : kernels_.product_f16)(product);
  }
}

// Adds the values from `index` on, weighted by the chunk's scores `from` to `to` - 1.
void AttentionTask::weigh(int first_row, int end_row, int from, int to, const Pages& pages, int index,
                          float* out) const {
  const EntryLayout& values = head_.values;
  const size_t width = values.channels;
  for (int count = 0; from < to; from += count, index += count) {
    count = std::min(to - from, kPagePositions - index % kPagePositions);
    const std::byte* ahead = count == kPagePositions ? keys_a_chunk_after(pages, index) : values.page(pages, index);
    if (values.is_quantized)
      kernels_.widen_values({values.elements<int8_t>(pages, index), values.scales(pages, index), count, values.channels,
                             s_.widened, ahead});
    (values.is_quantized ? kernels_.product_f32 : kernels_.product_f16)(
        {.a = s_.scores + first_row * per_row_ * kScoreStride + from,
         .a_stride = kScoreStride,
         .rows = (end_row - first_row) * per_row_,
         .b = values.is_quantized ? static_cast<const void*>(s_.widened) : values.elements<uint16_t>(pages, index),
         .b_step = width,
         .b_block = kLanes,
         .blocks = values.channels / kLanes,
         .depth = count,
         .c = out + first_row * per_row_ * width,
         .c_stride = width,
         .accumulate = true,
         .prefetch = values.is_quantized ? nullptr : ahead});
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
  const int width = head_.width();
  for (int query = 0; query < row_count() * per_row_; ++query) {
    if (!sees_chunk(query / per_row_)) continue;
    const float* added = later.weighted + query * head_.padded_width();
    float* weighted = merged.weighted + query * head_.padded_width();
    SoftmaxSums& sums = merged.sums[query];
    if (chunk == rows_[query / per_row_].first / kKeyChunk) {
      std::copy_n(added, width, weighted);
      sums = later.sums[query];
      continue;
    }
    float factors[kLanes] = {sums.maximum, later.sums[query].maximum};
    sums.maximum = kernels_.exponentiate(factors, 2).maximum;
    const float keep = factors[0], take = factors[1];
    sums.total = sums.total * keep + later.sums[query].total * take;
    for (int c = 0; c < width; ++c) weighted[c] = weighted[c] * keep + added[c] * take;
  }
}

}  // namespace hunch::cpu
