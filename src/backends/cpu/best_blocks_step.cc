#include <algorithm>
#include <array>
#include <numeric>

#include "backends/cpu/row_cache_steps.h"
#include "backends/cpu/work_queue.h"
#include "backends/sparse_attention.h"

namespace hunch::cpu {
namespace {

// Threads take whole rows. With fewer rows than threads, they first share out the scoring of each.
class BestBlocksStep final : public Step {
 public:
  explicit BestBlocksStep(const Op& op)
      : best_(std::get<op::BestBlocks>(op.kind)),
        queries_(op.operands[0]),
        weights_(op.operands.size() > 1 ? std::optional(op.operands[1]) : std::nullopt),
        result_(op.result) {}

  ScratchNeeds prepare(const Pass& pass) override {
    const int rows = pass.row_count(result_), threads = pass.pool.size();
    const size_t width = pass.cache.rows(best_.cache).width;
    most_blocks_ = 0;
    for (int row = 0; row < rows; ++row) most_blocks_ = std::max(most_blocks_, blocks_to_score(pass, row));
    shared_runs_ = rows < threads ? ceil_div(most_blocks_, kRun) : 0;
    runs_.reset(rows * shared_runs_, threads);
    rows_.reset(rows, threads);

    ScratchLayout own;
    keys_ = own.add<uint16_t>(kRun * width);
    transposed_ = own.add<uint16_t>(kRun * width);
    scores_ = own.add<float>(pass.width(queries_) / width * kRun);
    ranks_ = own.add<uint64_t>(shared_runs_ > 0 ? 0 : most_blocks_);
    return {.shared = shared_runs_ > 0 ? sizeof(uint64_t) * rows * most_blocks_ : 0, .per_thread = own.bytes()};
  }

  void run(const Pass& pass, int thread) override {
    std::byte* memory = pass.scratch[thread];
    const auto ranks_of = [&](size_t row) {
      return shared_runs_ > 0 ? reinterpret_cast<uint64_t*>(pass.shared_scratch) + row * most_blocks_
                              : ranks_.in(memory);
    };
    runs_.finish(pass.pool, thread, [&](int item) {
      const int row = item / shared_runs_;
      rank_run(pass, row, item % shared_runs_ * kRun, memory, ranks_of(row));
    });
    rows_.finish(pass.pool, thread, [&](int row) {
      const std::span out(pass.row(result_, row), best_.count);
      const int blocks = blocks_to_score(pass, row);
      if (blocks == 0) return std::iota(out.begin(), out.end(), 0.0f);
      for (int first = 0; shared_runs_ == 0 && first < blocks; first += kRun)
        rank_run(pass, row, first, memory, ranks_of(row));
      scalar::keep_best_blocks({ranks_of(row), static_cast<size_t>(blocks)}, out);
    });
  }

 private:
  static constexpr int kRun = RowScoring::kMaxKeys;

  // None while all are taken.
  int blocks_to_score(const Pass& pass, int row) const {
    const int blocks = (pass.rows[row].position() + 1) / pass.cache.rows(best_.cache).block;
    return blocks > best_.count ? blocks : 0;
  }

  void rank_run(const Pass& pass, int row, int first, std::byte* memory, uint64_t* ranks) const {
    const int count = std::min(blocks_to_score(pass, row) - first, kRun);
    if (count <= 0) return;
    const RowLayout& layout = pass.cache.rows(best_.cache);
    const int width = layout.width, heads = pass.width(queries_) / width;
    uint16_t* keys = keys_.in(memory);
    for (int i = 0; i < count; ++i) {
      const int position = (first + i + 1) * layout.block - 1;
      gather_row(pass.kernels, layout, layout.row(*pass.pages(best_.cache, row), pass.rows[row], position), 0, width,
                 keys + i * width);
    }
    float* scores = scores_.in(memory);
    score_rows(pass.kernels,
               {pass.row(queries_, row), heads, keys, count, width, transposed_.in(memory), scores, kRun, keys});
    std::array<float, kRun> sums{};
    for (int head = 0; head < heads; ++head, scores += kRun) {
      const float weight = weights_ ? pass.row(*weights_, row)[head] : 1;
      for (int i = 0; i < count; ++i) sums[i] += weight * std::max(scores[i], 0.0f);
    }
    for (int i = 0; i < count; ++i) ranks[first + i] = scalar::rank_of(sums[i], first + i);
  }

  op::BestBlocks best_;
  Value queries_;
  std::optional<Value> weights_;
  Value result_;

  int most_blocks_ = 0;
  int shared_runs_ = 0;  // of each row
  ScratchLayout::Array<uint16_t> keys_;
  ScratchLayout::Array<uint16_t> transposed_;
  ScratchLayout::Array<float> scores_;
  ScratchLayout::Array<uint64_t> ranks_;
  WorkQueue runs_;
  WorkQueue rows_;
};

}  // namespace

std::unique_ptr<Step> best_blocks_step(const Op& op) { return std::make_unique<BestBlocksStep>(op); }

}  // namespace hunch::cpu
