#pragma once

#include <algorithm>
#include <bit>
#include <functional>
#include <span>

#include "graph/graph.h"

// Which rows of their caches op::RowAttention and op::BestBlocks take, for every back end within the contract.
namespace hunch::scalar {

// The rows that one query attends to, in the order in which they are summed: those of blocks, and then recent ones.
class AttendedRows {
 public:
  struct Row {
    Cache cache;
    int position;
  };

  // `choice` has the numbers of up to `most_blocks` blocks. Without one, all blocks count.
  AttendedRows(const Graph& graph, const op::RowAttention& attention, int position, const float* choice,
               int most_blocks)
      : attention_(attention), choice_(choice) {
    const int whole = attention.block > 0 ? (position + 1) / attention.block : 0;
    const int window = graph.caches()[attention.cache.id].window;
    of_blocks_ = std::min(whole, most_blocks) * (attention.pooled ? 1 : attention.block);
    first_recent_ = std::max(attention.pooled ? 0 : whole * attention.block, window > 0 ? position + 1 - window : 0);
    size_ = of_blocks_ + position + 1 - first_recent_;
  }

  int size() const { return size_; }

  Row operator[](int index) const {
    const int block = attention_.block;
    if (index >= of_blocks_) return {attention_.cache, first_recent_ + index - of_blocks_};
    if (attention_.pooled) return {*attention_.pooled, (number_of(index) + 1) * block - 1};
    return {attention_.cache, number_of(index / block) * block + index % block};
  }

 private:
  int number_of(int place) const { return choice_ == nullptr ? place : static_cast<int>(choice_[place]); }

  const op::RowAttention& attention_;
  const float* choice_;
  int of_blocks_;
  int first_recent_;
  int size_;
};

// Orders blocks by their scores, the earlier first among equals. Unlike floats, these have an order even with a NaN.
inline uint64_t rank_of(float score, int block) {
  const auto bits = std::bit_cast<uint32_t>(score);
  return uint64_t{bits >> 31 != 0 ? ~bits : bits | 1U << 31} << 32 | ~static_cast<uint32_t>(block);
}

// Fills `out` with the blocks of the highest ranks, which it reorders. There are more ranks than that.
inline void keep_best_blocks(std::span<uint64_t> ranks, std::span<float> out) {
  std::ranges::nth_element(ranks, ranks.begin() + std::ssize(out), std::greater());
  std::ranges::transform(ranks.first(out.size()), out.begin(),
                         [](uint64_t rank) { return static_cast<float>(~static_cast<uint32_t>(rank)); });
  std::ranges::sort(out);
}

}  // namespace hunch::scalar
