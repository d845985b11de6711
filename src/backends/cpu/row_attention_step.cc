#include <algorithm>
#include <utility>

#include "backends/cpu/attention_task.h"
#include "backends/cpu/row_cache_steps.h"
#include "backends/cpu/work_queue.h"
#include "backends/scalar_math.h"
#include "backends/sparse_attention.h"

namespace hunch::cpu {
namespace {

// A task is one row, and some of the query heads of one key head. Rows share nothing, since each may choose its keys.
class RowAttentionStep final : public Step {
 public:
  explicit RowAttentionStep(const Op& op)
      : attention_(std::get<op::RowAttention>(op.kind)),
        sinks_(attention_.scoring.sinks ? attention_.scoring.sinks->read_floats() : std::vector<float>()),
        queries_(op.operands[0]),
        choice_(op.operands.size() > 1 ? std::optional(op.operands[1]) : std::nullopt),
        result_(op.result) {}

  ScratchNeeds prepare(const Pass& pass) override {
    width_ = pass.width(queries_) / attention_.heads;
    divide_work(pass);
    const size_t queries = per_task_, values = attention_.value_width;
    ScratchLayout partials;
    weighted_ = partials.add<float>(queries * values);
    sums_ = partials.add<SoftmaxSums>(queries);
    partials_bytes_ = partials.bytes();
    ScratchLayout own;
    own.add<std::byte>(2 * partials_bytes_);  // a chunk's, and the merged ones
    scaled_ = own.add<float>(queries * width_);
    scores_ = own.add<float>(queries * kScoreStride);
    transposed_ = own.add<uint16_t>(size_t{RowScoring::kMaxKeys} * width_);
    keys_ = own.add<uint16_t>(size_t{contract::kKeyChunk} * width_);
    values_ = keys_are_values() ? keys_ : own.add<uint16_t>(contract::kKeyChunk * values);
    return {.shared = partials_bytes_ * task_count_ * shared_chunks_, .per_thread = own.bytes()};
  }

  void run(const Pass& pass, int thread) override {
    std::byte* memory = pass.scratch[thread];
    int task_with_queries = -1;
    chunks_.finish(pass.pool, thread, [&](int item) {
      const Task task = task_of(pass, item / shared_chunks_);
      const int first = item % shared_chunks_ * contract::kKeyChunk;
      if (first >= task.keys.size()) return;
      if (std::exchange(task_with_queries, item / shared_chunks_) != item / shared_chunks_)
        read_queries(pass, task, memory);
      attend(pass, task, first, memory, partials(pass.shared_scratch, item));
    });
    tasks_.finish(pass.pool, thread, [&](int index) {
      const Task task = task_of(pass, index);
      if (shared_chunks_ == 0) read_queries(pass, task, memory);
      Partials merged{};
      for (int chunk = 0; chunk * contract::kKeyChunk < task.keys.size(); ++chunk) {
        const Partials later = shared_chunks_ == 0 ? partials(memory, std::min(chunk, 1))
                                                   : partials(pass.shared_scratch, index * shared_chunks_ + chunk);
        if (shared_chunks_ == 0) attend(pass, task, chunk * contract::kKeyChunk, memory, later);
        if (chunk == 0) merged = later;
        if (chunk > 0) {
          pass.kernels.merge_softmax(
              {task.heads, attention_.value_width, later.weighted, later.sums, merged.weighted, merged.sums});
        }
      }
      write_result(pass, task, merged);
    });
  }

 private:
  struct Task {
    int row;
    int key_head;
    int first_head;
    int heads;
    scalar::AttendedRows keys;
  };

  bool keys_are_values() const { return attention_.key_heads == 1 && attention_.first_value == 0; }
  int heads_a_key() const { return attention_.heads / attention_.key_heads; }

  // The choice may be read only once the pass runs, but the count is known before.
  scalar::AttendedRows keys_of(const Pass& pass, int row, const float* choice) const {
    return {pass.graph, attention_, pass.rows[row].position(), choice,
            choice_ ? pass.width(*choice_) : LocalStage::kMaxLength};
  }

  // Few tasks are shared out by chunks of keys, and if those are few too, by smaller sets of heads.
  void divide_work(const Pass& pass) {
    constexpr int kMostHeads = 32;  // whose scores for a chunk stay near L1
    constexpr int kLeastHeads = 6;  // a whole tile of a product
    constexpr int kItemsPerThread = 3;
    constexpr size_t kMostSharedFloats = 16 << 20;
    const int rows = pass.row_count(result_), threads = pass.pool.size();
    const int wanted = threads > 1 ? kItemsPerThread * threads : 1;
    int chunks = 1;
    for (int row = 0; row < rows; ++row)
      chunks = std::max(chunks, ceil_div(keys_of(pass, row, nullptr).size(), contract::kKeyChunk));
    if (size_t{1} * rows * chunks * pass.width(result_) > kMostSharedFloats) chunks = 1;

    const auto tasks_with = [&](int heads) { return rows * attention_.key_heads * ceil_div(heads_a_key(), heads); };
    per_task_ = ceil_div(heads_a_key(), ceil_div(heads_a_key(), kMostHeads));
    while (per_task_ >= 2 * kLeastHeads && int64_t{tasks_with(per_task_)} * chunks < wanted)
      per_task_ = ceil_div(per_task_, 2);
    task_count_ = tasks_with(per_task_);
    shared_chunks_ = task_count_ < wanted && chunks > 1 ? chunks : 0;
    tasks_.reset(task_count_, threads);
    chunks_.reset(task_count_ * shared_chunks_, threads);
  }

  Task task_of(const Pass& pass, int index) const {
    const int parts = ceil_div(heads_a_key(), per_task_), first = index % parts * per_task_;
    const int key_head = index / parts % attention_.key_heads, row = index / parts / attention_.key_heads;
    return {row, key_head, key_head * heads_a_key() + first, std::min(per_task_, heads_a_key() - first),
            keys_of(pass, row, choice_ ? pass.row(*choice_, row) : nullptr)};
  }

  Partials partials(std::byte* memory, size_t index) const {
    return {weighted_.in(memory + index * partials_bytes_), sums_.in(memory + index * partials_bytes_)};
  }

  void read_queries(const Pass& pass, const Task& task, std::byte* memory) const {
    const float scale = scalar::query_scale(attention_.scoring, width_, pass.rows[task.row].position());
    const float* first = pass.row(queries_, task.row) + task.first_head * width_;
    std::transform(first, first + task.heads * width_, scaled_.in(memory), [scale](float x) { return x * scale; });
  }

  void attend(const Pass& pass, const Task& task, int first, std::byte* memory, const Partials& out) const {
    const int count = std::min(task.keys.size() - first, contract::kKeyChunk), value_width = attention_.value_width;
    const Cache pooled = attention_.pooled.value_or(attention_.cache);
    const RowLayout &own_layout = pass.cache.rows(attention_.cache), &pooled_layout = pass.cache.rows(pooled);
    const auto find = [&](int index) {
      const auto [cache, position] = task.keys[first + index];
      const RowLayout& layout = cache.id == pooled.id ? pooled_layout : own_layout;
      return layout.row(*pass.pages(cache, task.row), pass.rows[task.row], position);
    };
    uint16_t *keys = keys_.in(memory), *values = values_.in(memory);
    float* scores = scores_.in(memory);
    for (int done = 0; done < count; done += RowScoring::kMaxKeys) {
      const int end = std::min(done + RowScoring::kMaxKeys, count);
      for (int index = done; index < end; ++index) {
        const uint16_t* row = find(index);
        gather_row(pass.kernels, own_layout, row, task.key_head * width_, width_, keys + index * width_);
        if (keys_are_values()) continue;
        gather_row(pass.kernels, own_layout, row, attention_.first_value + task.key_head * value_width, value_width,
                   values + index * value_width);
      }
      const bool next_page_follows = !choice_ && first + end < task.keys.size();
      score_rows(pass.kernels,
                 {scaled_.in(memory), task.heads, keys + done * width_, end - done, width_, transposed_.in(memory),
                  scores + done, kScoreStride, next_page_follows ? find(end) : keys});
    }
    pass.kernels.exponentiate(scores, kScoreStride, task.heads, count, out.sums);
    pass.kernels.product_f16({.a = scores,
                              .a_stride = kScoreStride,
                              .rows = task.heads,
                              .b = values,
                              .b_step = static_cast<size_t>(keys_are_values() ? width_ : value_width),
                              .b_block = contract::kLanes,
                              .blocks = value_width / contract::kLanes,
                              .depth = count,
                              .c = out.weighted,
                              .c_stride = static_cast<size_t>(value_width),
                              .accumulate = false,
                              .prefetch = values});
  }

  void write_result(const Pass& pass, const Task& task, const Partials& merged) const {
    const int width = attention_.value_width;
    for (int query = 0; query < task.heads; ++query) {
      const int head = task.first_head + query;
      finish_softmax(merged.weighted + query * width, merged.sums[query], sinks_.empty() ? nullptr : &sinks_[head],
                     width, pass.row(result_, task.row) + head * width);
    }
  }

  op::RowAttention attention_;
  std::vector<float> sinks_;
  Value queries_;
  std::optional<Value> choice_;
  Value result_;

  int width_ = 0;  // of a query
  int per_task_ = 1;
  int task_count_ = 0;
  int shared_chunks_ = 0;                 // of each task, if threads share them out
  ScratchLayout::Array<float> weighted_;  // within one Partials
  ScratchLayout::Array<SoftmaxSums> sums_;
  size_t partials_bytes_ = 0;
  ScratchLayout::Array<float> scaled_;
  ScratchLayout::Array<float> scores_;
  ScratchLayout::Array<uint16_t> transposed_;
  ScratchLayout::Array<uint16_t> keys_;
  ScratchLayout::Array<uint16_t> values_;
  WorkQueue tasks_;
  WorkQueue chunks_;
};

}  // namespace

std::unique_ptr<Step> row_attention_step(const Op& op) { return std::make_unique<RowAttentionStep>(op); }

}  // namespace hunch::cpu
