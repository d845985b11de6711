#pragma once

#include <memory>

#include "backends/cpu/step.h"

// The steps over row caches. They gather the rows that a query takes as f16, and turn those into keys on the way. That
// costs little beside the products, since tens of query heads share each row.
namespace hunch::cpu {

std::unique_ptr<Step> row_write_step(const Op& op);
std::unique_ptr<Step> row_attention_step(const Op& op);
std::unique_ptr<Step> best_blocks_step(const Op& op);

// Copies `count` channels of a cached row, from `first` on. Both are multiples of 16.
void gather_row(const Kernels& kernels, const RowLayout& layout, const uint16_t* row, int first, int count,
                uint16_t* out);

// The products of some queries with some gathered rows.
struct RowScoring {
  static constexpr int kMaxKeys = 64;

  const float* queries;  // [query][width]
  int query_count;
  const uint16_t* keys;  // [key][width], with room up to a multiple of 16 keys
  int key_count;
  int width;
  uint16_t* transposed;  // scratch for kMaxKeys
  float* scores;         // [query][key]
  size_t scores_stride;
  const void* prefetch;  // as much memory as the keys take
};
void score_rows(const Kernels& kernels, const RowScoring& scoring);

}  // namespace hunch::cpu
