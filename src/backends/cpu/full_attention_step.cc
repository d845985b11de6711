#include "backends/cpu/full_attention_step.h"

#include <algorithm>
#include <cstring>

#include "backends/cpu/work_queue.h"
#include "backends/scalar_math.h"

namespace hunch::cpu {
namespace {

// A task is one head of some of a segment's queries. It lays that head's keys and values out for the product kernel,
// and then takes a tile of queries through one chunk of keys at a time. So scratch memory is linear in the length.
class FullAttentionStep final : public Step {
 public:
  FullAttentionStep(const op::FullAttention& attention, const Op& op)
      : attention_(attention),
        queries_(op.operands[0]),
        keys_(op.operands[1]),
        values_(op.operands[2]),
        result_(op.result) {}

  ScratchNeeds prepare(const Pass& pass) override {
    width_ = pass.width(queries_) / attention_.heads;
    padded_width_ = round_up(width_, kLanes);
    tasks_.clear();
    int longest = 0;
    for (int row = 0; row < pass.rows.size();) {
      const RowRange segment = segment_of(pass.rows, row);
      for (int head = 0; head < attention_.heads; ++head) {
        for (int first = segment.first; first < segment.end; first += kTaskRows)
          tasks_.push_back({segment, head, {first, std::min(first + kTaskRows, segment.end)}});
      }
      longest = std::max(longest, segment.size());
      row = segment.end;
    }
    queue_.reset(static_cast<int>(tasks_.size()), pass.pool.size());

    ScratchLayout layout;
    packed_keys_ = layout.add<float>(size_t{1} * round_up(longest, kLanes) * width_);
    packed_values_ = layout.add<float>(size_t{1} * longest * padded_width_);
    scaled_ = layout.add<float>(size_t{kTileRows} * width_);
    scores_ = layout.add<float>(size_t{kTileRows} * kScoreStride);
    weighted_ = layout.add<float>(size_t{2} * kTileRows * padded_width_);
    return {.per_thread = layout.bytes()};
  }

  void run(const Pass& pass, int thread) override {
    queue_.finish(pass.pool, thread, [&](int index) {
      const Task& task = tasks_[index];
      pack(pass, task, pass.scratch[thread]);
      for (int first = task.queries.first; first < task.queries.end; first += kTileRows)
        attend(pass, task, {first, std::min(first + kTileRows, task.queries.end)}, pass.scratch[thread]);
    });
  }

 private:
  static constexpr int kLanes = contract::kLanes;
  static constexpr int kTileRows = 24;   // their scores for a chunk stay in L1
  static constexpr int kTaskRows = 528;  // enough that laying out the keys again for each task costs about 1%
  static constexpr int kScoreStride = contract::kKeyChunk + kLanes;  // no power of two, so rows share no cache set

  struct Task {
    RowRange segment;
    int head;
    RowRange queries;
  };

  // Keys become [block of positions][channel][lane], and values [block of channels][position][lane].
  void pack(const Pass& pass, const Task& task, std::byte* scratch) const {
    const int count = task.segment.size(), offset = task.head * width_;
    float* keys = packed_keys_.in(scratch);
    float* values = packed_values_.in(scratch);
    if (count % kLanes != 0) std::fill_n(keys + count / kLanes * kLanes * width_, kLanes * width_, 0.0f);
    for (int position = 0; position < count; ++position) {
      const float* key = pass.row(keys_, task.segment.first + position) + offset;
      const float* value = pass.row(values_, task.segment.first + position) + offset;
      float* lane = keys + position / kLanes * kLanes * width_ + position % kLanes;
      for (int channel = 0; channel < width_; ++channel) lane[channel * kLanes] = key[channel];
      for (int first = 0; first < width_; first += kLanes) {
        float* block = values + first * count + position * kLanes;
        if (first + kLanes <= width_) {
          std::memcpy(block, value + first, kLanes * sizeof(float));
        } else {
          std::fill(std::copy(value + first, value + width_, block), block + kLanes, 0.0f);
        }
      }
    }
  }

  void attend(const Pass& pass, const Task& task, RowRange tile, std::byte* scratch) const {
    const Kernels& kernels = pass.kernels;
    const int rows = tile.size(), count = task.segment.size(), offset = task.head * width_;
    const float scale = scalar::query_scale({attention_.scale}, width_, 0);
    float* scaled = scaled_.in(scratch);
    for (int row = 0; row < rows; ++row)
      kernels.scale(pass.row(queries_, tile.first + row) + offset, scale, 1, width_, scaled + row * width_);

    float* scores = scores_.in(scratch);
    float* weighted = weighted_.in(scratch);
    float* added = weighted + kTileRows * padded_width_;
    SoftmaxSums sums[kTileRows], added_sums[kTileRows];
    for (int start = 0; start < count; start += contract::kKeyChunk) {
      const int size = std::min(contract::kKeyChunk, count - start);
      const float* keys = packed_keys_.in(scratch) + start * width_;
      const float* values = packed_values_.in(scratch) + start * kLanes;
      kernels.product_f32({.a = scaled,
                           .a_stride = static_cast<size_t>(width_),
                           .rows = rows,
                           .b = keys,
                           .b_step = kLanes,
                           .b_block = size_t{kLanes} * width_,
                           .blocks = ceil_div(size, kLanes),
                           .depth = width_,
                           .c = scores,
                           .c_stride = kScoreStride,
                           .prefetch = keys});
      kernels.exponentiate(scores, kScoreStride, rows, size, start == 0 ? sums : added_sums);
      kernels.product_f32({.a = scores,
                           .a_stride = kScoreStride,
                           .rows = rows,
                           .b = values,
                           .b_step = kLanes,
                           .b_block = size_t{kLanes} * count,
                           .blocks = padded_width_ / kLanes,
                           .depth = size,
                           .c = start == 0 ? weighted : added,
                           .c_stride = static_cast<size_t>(padded_width_),
                           .prefetch = values});
      if (start > 0) kernels.merge_softmax({rows, padded_width_, added, added_sums, weighted, sums});
    }
    for (int row = 0; row < rows; ++row)
      kernels.scale(weighted + row * padded_width_, 1, sums[row].total, width_,
                    pass.row(result_, tile.first + row) + offset);
  }

  op::FullAttention attention_;
  Value queries_;
  Value keys_;
  Value values_;
  Value result_;

  int width_ = 0;  // of a head
  int padded_width_ = 0;
  std::vector<Task> tasks_;
  WorkQueue queue_;
  ScratchLayout::Array<float> packed_keys_;
  ScratchLayout::Array<float> packed_values_;
  ScratchLayout::Array<float> scaled_;
  ScratchLayout::Array<float> scores_;
  ScratchLayout::Array<float> weighted_;  // the sums so far, and then those of one chunk
};

}  // namespace

std::unique_ptr<Step> full_attention_step(const Op& op) {
  return std::make_unique<FullAttentionStep>(std::get<op::FullAttention>(op.kind), op);
}

}  // namespace hunch::cpu
