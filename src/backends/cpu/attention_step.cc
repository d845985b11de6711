#include "backends/cpu/attention_step.h"

#include <algorithm>
#include <utility>

#include "backends/cpu/attention_task.h"
#include "backends/cpu/work_queue.h"
#include "backends/nibbles.h"
#include "backends/scalar_math.h"

namespace hunch::cpu {
namespace {

// The queries that share each load of a key. Their scores for a chunk take 1 KiB each, and should stay near L1.
constexpr int kQueriesPerTask = 24;
// With fewer tasks than this for each thread, the threads share out single chunks of keys, and merge them afterwards.
constexpr int kMinTasksPerThread = 3;

class AttentionStep final : public Step {
 public:
  AttentionStep(Heads queries, const op::Attention& attention, Value result)
      : queries_(queries),
        cache_(attention.cache),
        heads_(attention.heads),
        reach_(attention.reach),
        scoring_(attention.scoring),
        sinks_(scoring_.sinks ? scoring_.sinks->read_floats() : std::vector<float>()),
        result_(result) {}

  ScratchNeeds prepare(const Pass& pass) override {
    const int key_heads = pass.graph.caches()[cache_.id].heads;
    per_row_ = heads_ / key_heads;
    group_rows(pass, rows_a_group(pass, key_heads));
    const int tasks = key_heads * static_cast<int>(groups_.size());
    RowGroup most{};
    for (const RowGroup& group : groups_)
      most = {0, std::max(most.count, group.count), std::max(most.slots, group.slots),
              std::max(most.chunks, group.chunks)};
    const int threads = pass.pool.size();
    shared_chunks_ = threads > 1 && most.chunks > 1 && tasks < kMinTasksPerThread * threads ? most.chunks : 0;
    tasks_.reset(tasks, threads);
    chunks_.reset(tasks * shared_chunks_, threads);

    const size_t queries = size_t{1} * most.count * per_row_;
    const size_t width = pass.cache.head(cache_, 0).values.channels;
    ScratchLayout partials;
    weighted_ = partials.add<float>(queries * width);
    sums_ = partials.add<SoftmaxSums>(queries);
    partials_bytes_ = partials.bytes();
    ScratchLayout layout;
    layout.add<std::byte>(2 * partials_bytes_);  // a chunk's, and the merged ones
    scratch_ = {layout, pass.cache.head(cache_, 0), queries, most.slots};
    return {.shared = partials_bytes_ * tasks * shared_chunks_, .per_thread = layout.bytes()};
  }

  void run(const Pass& pass, int thread) override {
    std::byte* memory = pass.scratch[thread];
    int task_with_queries = -1;
    chunks_.finish(pass.pool, thread, [&](int item) {
      const int index = item / shared_chunks_, chunk = item % shared_chunks_;
      if (chunk < group_of(index).first_chunk() || chunk >= group_of(index).chunks) return;
      if (std::exchange(task_with_queries, index) != index) read_queries(pass, index, memory);
      task(pass, index, memory).attend(chunk, partials(pass.shared_scratch, item));
    });
    tasks_.finish(pass.pool, thread, [&](int index) {
      AttentionTask whole = task(pass, index, memory);
      if (shared_chunks_ == 0) read_queries(pass, index, memory);
      for (int chunk = group_of(index).first_chunk(); chunk < group_of(index).chunks; ++chunk) {
        const Partials later =
            shared_chunks_ == 0 ? partials(memory, 0) : partials(pass.shared_scratch, index * shared_chunks_ + chunk);
        if (shared_chunks_ == 0) whole.attend(chunk, later);
        whole.merge(chunk, later, partials(memory, 1));
      }
      write_result(pass, index, partials(memory, 1));
    });
  }

 private:
  // As many rows as kQueriesPerTask allows, or fewer if some threads would then get no chunk of keys.
  int rows_a_group(const Pass& pass, int key_heads) const {
    int64_t chunks = 0;  // that the rows would take one by one
    for (int row = 0; row < pass.row_count(result_); ++row) {
      const Sight sight = sight_of(pass.rows, pass.node_of(result_, row), reach_);
      chunks += key_heads * std::max((sight.last->position() - sight.first) / contract::kKeyChunk, 1);
    }
    return static_cast<int>(std::clamp<int64_t>(chunks / pass.pool.size(), 1, std::max(kQueriesPerTask / per_row_, 1)));
  }

  void group_rows(const Pass& pass, int max_rows) {
    groups_.clear();
    sights_.clear();
    for (int row = 0; row < pass.row_count(result_); ++row) {
      const int node = pass.node_of(result_, row);
      const Sight& sight = sights_.emplace_back(sight_of(pass.rows, node, reach_));
      const SequencePages* pages = pass.pages(cache_, node);
      if (row == 0 || pages != groups_.back().pages || groups_.back().count == max_rows)
        groups_.push_back({.first = row, .first_key = sight.first, .pages = pages});
      RowGroup& group = groups_.back();
      ++group.count;
      group.first_key = std::min(group.first_key, sight.first);
      group.chunks = std::max(group.chunks, sight.last->position() / contract::kKeyChunk + 1);
      for (const int slot : sight.last->path) group.slots = std::max(group.slots, slot + 1);
    }
  }

  // A task is a key head and a row group.
  const RowGroup& group_of(int task) const { return groups_[task % groups_.size()]; }
  int key_head_of(int task) const { return task / static_cast<int>(groups_.size()); }
  int row_of(int task, int query) const { return group_of(task).first + query / per_row_; }
  int head_of(int task, int query) const { return key_head_of(task) * per_row_ + query % per_row_; }

  AttentionTask task(const Pass& pass, int index, std::byte* memory) const {
    const HeadLayout& head = pass.cache.head(cache_, key_head_of(index));
    return {pass.kernels, sights_, group_of(index), head, per_row_, scratch_, memory};
  }

  Partials partials(std::byte* memory, int index) const {
    return {weighted_.in(memory + index * partials_bytes_), sums_.in(memory + index * partials_bytes_)};
  }

  void read_queries(const Pass& pass, int index, std::byte* memory) const {
    const HeadLayout& head = pass.cache.head(cache_, 0);
    const int width = head.width;
    float* out = scratch_.queries.in(memory);
    for (int query = 0; query < group_of(index).count * per_row_; ++query, out += head.keys.channels) {
      queries_.read(pass, row_of(index, query), head_of(index, query), width, out);
      const float scale =
          scalar::query_scale(scoring_, width, pass.rows[pass.node_of(result_, row_of(index, query))].position());
      for (int c = 0; c < width; ++c) out[c] *= scale;
    }
    task(pass, index, memory).prepare_queries();
  }

  void write_result(const Pass& pass, int task, const Partials& merged) const {
    const HeadLayout& head = pass.cache.head(cache_, 0);
    const int width = head.width;
    for (int query = 0; query < group_of(task).count * per_row_; ++query) {
      const int own = head_of(task, query);
      float* const out = pass.row(result_, row_of(task, query)) + own * width;
      finish_softmax(merged.weighted + query * head.values.channels, merged.sums[query],
                     sinks_.empty() ? nullptr : &sinks_[own], width, out);
      if (head.values.has_nibbles()) scalar::hadamard_unrotate(std::span(out, width));
    }
  }

  Heads queries_;
  Cache cache_;
  int heads_;
  Reach reach_;
  Scoring scoring_;
  std::vector<float> sinks_;
  Value result_;

  int per_row_ = 1;
  std::vector<Sight> sights_;  // by row of the queries
  std::vector<RowGroup> groups_;
  int shared_chunks_ = 0;  // of each task, if threads share them out
  AttentionTask::Scratch scratch_;
  ScratchLayout::Array<float> weighted_;  // within one Partials
  ScratchLayout::Array<SoftmaxSums> sums_;
  size_t partials_bytes_ = 0;
  WorkQueue tasks_;
  WorkQueue chunks_;
};

}  // namespace

std::unique_ptr<Step> attention_step(Heads queries, const op::Attention& attention, Value result) {
  return std::make_unique<AttentionStep>(queries, attention, result);
}

}  // namespace hunch::cpu
