#include "backends/cpu/cpu_backend.h"

#include <fmt/core.h>

#include <algorithm>

#include "backends/cpu/expert_cache.h"
#include "backends/cpu/plan.h"
#include "backends/scalar_math.h"

namespace hunch {
namespace {

using namespace cpu;

class CpuStage final : public LocalStage {
 public:
  CpuStage(const Graph& graph, Plan plan, WeightStore::Hold weights, const Kernels& kernels, ThreadPool& pool,
           Buffer& arena, ExpertCache* experts, CacheTypes cache_types)
      : LocalStage(graph),
        weights_(std::move(weights)),
        plan_(std::move(plan)),
        kernels_(kernels),
        pool_(pool),
        arena_(arena),
        experts_(experts),
        cache_(this->graph(), cache_types),
        contract_(cache_types.keys == CacheType::f16 && cache_types.values == CacheType::f16
                      ? contract::kVersionWithF16Cache
                      : contract::kVersion) {}

  CacheUse cache_use(Selection sequences) const override { return cache_.use(sequences); }
  ExpertUse expert_use() const override { return experts_ != nullptr ? experts_->use() : ExpertUse(); }
  std::string saved_format() const override { return fmt::format("cpu, contract {}, layout 1", contract_); }

 private:
  void write_stretch(SequenceId sequence, Stretch stretch, std::string& bytes) const override {
    cache_.save(sequence, stretch, bytes);
  }
  void read_stretch(SequenceId sequence, Stretch stretch, std::string_view& bytes) override {
    cache_.restore(sequence, stretch, bytes);
  }

  Values run(std::span<const Placement> rows, Values input) override {
    Pass pass{.graph = graph(),
              .shapes = plan_.shapes,
              .kernels = kernels_,
              .cache = cache_,
              .pool = pool_,
              .rows = rows,
              .input = input};
    describe_rows(pass);
    lay_out_arena(pass);
    Values output = bind_blocks(pass, input);
    if (experts_ != nullptr) experts_->begin_pass();
    pool_.run([&](int thread) noexcept {  // a thread that threw would leave the others waiting for ever
      for (const auto& step : plan_.steps) {
        // No step waits for a thread that holds no item.
        if (is_abandoned() || (experts_ != nullptr && experts_->has_failed())) return;
        step->run(pass, thread);
      }
    });
    if (experts_ != nullptr) experts_->end_pass();
    cache_.finish(rows);
    finish_repeated_outputs(pass, output);
    return output;
  }

  void skip(std::span<const Placement> rows) override {
    for (const Placement& place : rows) cache_.prepare(place);
    cache_.finish(rows);
  }

  void describe_rows(Pass& pass) {
    if (!graph().states().empty()) pass.walks = plan_walks(pass.rows);
    if (graph().refines()) pass.is_refined = refined_rows(pass.rows);
    pass.turns.resize(graph().ropes().size());
    for (int row = 0; row < pass.rows.size(); ++row) {
      const Placement& place = pass.rows[row];
      if (place.wants_output) pass.selected.push_back(row);
      pass.storage.push_back(cache_.prepare(place));
      for (size_t rope = 0; rope < pass.turns.size(); ++rope) {
        scalar::append_turns(graph().ropes()[rope], place.position(), place.offsets, place.is_long, pass.turns[rope]);
      }
    }
  }

  // All working memory of a pass: the values' buffers, the shared scratch, and each thread's.
  void lay_out_arena(Pass& pass) {
    ScratchNeeds needs;
    for (const auto& step : plan_.steps) {
      const ScratchNeeds step_needs = step->prepare(pass);
      needs = {std::max(needs.shared, step_needs.shared), std::max(needs.per_thread, step_needs.per_thread)};
    }
    ScratchLayout layout;
    std::vector<ScratchLayout::Array<float>> buffers;
    buffers.reserve(plan_.buffer_widths.size());
    for (const int width : plan_.buffer_widths) buffers.push_back(layout.add<float>(pass.rows.size() * width));
    const auto shared = layout.add<std::byte>(needs.shared);
    // A core's prefetcher runs past the end of its own scratch, and would take the next thread's lines away.
    constexpr size_t kGap = 4096;
    const size_t stride = round_up(needs.per_thread, kCacheLine) + kGap;
    const auto scratch = layout.add<std::byte>(stride * pool_.size());

    arena_.reserve(layout.bytes());
    for (const int buffer : plan_.buffer_of) {
      pass.values.push_back(buffer == Plan::kNoBuffer ? nullptr : buffers[buffer].in(arena_.data()));
    }
    pass.shared_scratch = shared.in(arena_.data());
    for (int thread = 0; thread < pool_.size(); ++thread)
      pass.scratch.push_back(scratch.in(arena_.data()) + thread * stride + kGap);
  }

  // Steps read inputs and write outputs in place.
  Values bind_blocks(Pass& pass, Values& input) const {
    Values output;
    for (const Op& op : graph().ops()) {
      if (const auto* in = std::get_if<op::Input>(&op.kind)) {
        pass.values[op.result.id] = input.blocks[in->name].data.data();
      } else if (const auto* out = std::get_if<op::Output>(&op.kind)) {
        const Value value = op.operands[0];
        Rows& block = output.blocks[out->name];
        block = {pass.width(value), std::vector<float>(size_t{1} * pass.row_count(value) * pass.width(value))};
        if (pass.values[value.id] == nullptr) pass.values[value.id] = block.data.data();
      }
    }
    return output;
  }

  // Fills an output whose value is also an input, or another output.
  void finish_repeated_outputs(const Pass& pass, Values& output) const {
    for (const Op& op : graph().ops()) {
      const auto* out = std::get_if<op::Output>(&op.kind);
      if (out == nullptr) continue;
      std::vector<float>& data = output.blocks[out->name].data;
      const float* computed = pass.values[op.operands[0].id];
      if (computed != data.data()) std::copy_n(computed, data.size(), data.data());
    }
  }

  void promote(SequenceId sequence, std::span<const int> slots, int position) override {
    cache_.promote(sequence, slots, position, kernels_, pool_);
  }
  void assign(SequenceId from, SequenceId to, int length) override { cache_.assign(from, to, length); }
  void forget(SequenceId sequence) override { cache_.forget(sequence); }

  WeightStore::Hold weights_;
  Plan plan_;
  const Kernels& kernels_;
  ThreadPool& pool_;
  Buffer& arena_;
  ExpertCache* experts_;
  StageCache cache_;
  int contract_;
};

}  // namespace

CpuBackend::CpuBackend(const Kernels& kernels, int threads, CacheTypes cache_types,
                       std::optional<uint64_t> expert_cache_bytes, ThreadPool::Workers workers)
    : kernels_(kernels),
      cache_types_(cache_types),
      pool_(threads, workers),
      experts_(expert_cache_bytes ? std::make_unique<ExpertCache>(kernels, *expert_cache_bytes) : nullptr),
      weights_(kernels, experts_.get()) {}

CpuBackend::~CpuBackend() = default;

void CpuBackend::lend_memory(uint64_t bytes) {
  if (experts_) experts_->lend(bytes);
}

std::unique_ptr<LocalStage> CpuBackend::compile_local(const Graph& graph) {
  Plan plan = make_plan(graph, weights_);
  return std::make_unique<CpuStage>(graph, std::move(plan), weights_.load(pool_), kernels_, pool_, arena_,
                                    experts_.get(), cache_types_);
}

}  // namespace hunch
