#include "backends/cpu/row_cache_steps.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "backends/cpu/kernels/unroll.h"
#include "backends/cpu/work_queue.h"
#include "base/half.h"

namespace hunch::cpu {
namespace {

class RowWriteStep final : public Step {
 public:
  explicit RowWriteStep(const Op& op) : cache_(std::get<op::RowWrite>(op.kind).cache), input_(op.operands[0]) {}

  ScratchNeeds prepare(const Pass& pass) override {
    rows_.reset(pass.row_count(input_), pass.pool.size());
    return {};
  }

  void run(const Pass& pass, int thread) override {
    rows_.finish(pass.pool, thread, [&](int row) { write(pass, row); });
  }

 private:
  void write(const Pass& pass, int row) const {
    const RowLayout& layout = pass.cache.rows(cache_);
    const Placement& place = pass.rows[row];
    if (!layout.keeps(place.position())) return;
    const float* x = pass.row(input_, row);
    uint16_t* out = layout.row(*pass.pages(cache_, row), place, place.position());
    if (!layout.is_quantized) return pass.kernels.to_f16(x, layout.width, out);
    for (int first = 0; first < layout.width; first += contract::kBlock) {
      const int count = std::min(contract::kBlock, layout.width - first);
      std::array<int16_t, contract::kBlock> levels{};
      out[layout.width / 2 + first / contract::kBlock] =
          float_to_f16(pass.kernels.round_to_limit(x + first, count, contract::kMaxCacheLevel, levels.data()));
      std::copy_n(levels.begin(), count, reinterpret_cast<int8_t*>(out) + first);
    }
  }

  Cache cache_;
  Value input_;
  WorkQueue rows_;
};

// Three rounds of interleaving each row with the one four further on transpose 8 by 8 numbers.
HUNCH_INLINE void transpose_square(const uint16_t* from, size_t from_stride, uint16_t* to, size_t to_stride) {
  using Halves = uint16_t __attribute__((vector_size(16)));
  Halves rows[8], next[8];
  HUNCH_UNROLL
  for (int i = 0; i < 8; ++i) std::memcpy(&rows[i], from + i * from_stride, sizeof(Halves));
  HUNCH_UNROLL
  for (int round = 0; round < 3; ++round) {
    HUNCH_UNROLL
    for (int i = 0; i < 4; ++i) {
      next[2 * i] = __builtin_shufflevector(rows[i], rows[i + 4], 0, 8, 1, 9, 2, 10, 3, 11);
      next[2 * i + 1] = __builtin_shufflevector(rows[i], rows[i + 4], 4, 12, 5, 13, 6, 14, 7, 15);
    }
    HUNCH_UNROLL
    for (int i = 0; i < 8; ++i) rows[i] = next[i];
  }
  HUNCH_UNROLL
  for (int i = 0; i < 8; ++i) std::memcpy(to + i * to_stride, &rows[i], sizeof(Halves));
}

}  // namespace

std::unique_ptr<Step> row_write_step(const Op& op) { return std::make_unique<RowWriteStep>(op); }

void gather_row(const Kernels& kernels, const RowLayout& layout, const uint16_t* row, int first, int count,
                uint16_t* out) {
  if (!layout.is_quantized) return void(std::memcpy(out, row + first, count * sizeof(uint16_t)));
  const auto* levels = reinterpret_cast<const int8_t*>(row);
  constexpr int kAtOnce = 256;
  float numbers[kAtOnce];
  for (int done = 0; done < count; done += kAtOnce) {
    const int length = std::min(count - done, kAtOnce);
    for (int at = 0; at < length; at += contract::kLanes) {
      const int channel = first + done + at;
      const float scale = f16_to_float(row[layout.width / 2 + channel / contract::kBlock]);
      for (int i = 0; i < contract::kLanes; ++i) numbers[at + i] = static_cast<float>(levels[channel + i]) * scale;
    }
    kernels.to_f16(numbers, length, out + done);
  }
}

void score_rows(const Kernels& kernels, const RowScoring& scoring) {
  constexpr size_t kLanes = contract::kLanes;
  const size_t width = scoring.width;
  const int blocks = ceil_div(scoring.key_count, contract::kLanes);
  for (size_t key = 0; key < blocks * kLanes; key += 8) {
    uint16_t* block = scoring.transposed + key / kLanes * kLanes * width + key % kLanes;
    for (size_t channel = 0; channel < width; channel += 8)
      transpose_square(scoring.keys + key * width + channel, width, block + channel * kLanes, kLanes);
  }
  kernels.product_f16({.a = scoring.queries,
                       .a_stride = width,
                       .rows = scoring.query_count,
                       .b = scoring.transposed,
                       .b_step = kLanes,
                       .b_block = kLanes * width,
                       .blocks = blocks,
                       .depth = scoring.width,
                       .c = scoring.scores,
                       .c_stride = scoring.scores_stride,
                       .accumulate = false,
                       .prefetch = scoring.prefetch});
}

}  // namespace hunch::cpu
