#include "backends/cpu/experts_step.h"

#include <algorithm>
#include <deque>

#include "backends/cpu/expert_pager.h"
#include "backends/cpu/multiplier.h"
#include "backends/cpu/work_queue.h"
#include "backends/routing.h"
#include "backends/scalar_math.h"

namespace hunch::cpu {
namespace {

// A job is a row and one of its experts. An expert's jobs are neighbours, in every array here. The experts are computed
// in one batch, or in the pager's if they are read on demand.
class ExpertsStep final : public Step {
 public:
  ExpertsStep(const op::Experts& experts, const Op& op, WeightStore& weights, std::unique_ptr<ExpertPager> pager)
      : pager_(std::move(pager)),
        used_(experts.used),
        activation_(experts.activation),
        limit_(experts.limit),
        router_(experts.routing),
        input_(op.operands[0]),
        scores_(op.operands[1]),
        given_(op.operands.size() > 2 ? std::optional(op.operands[2]) : std::nullopt),
        result_(op.result),
        gate_(experts.gate, weights, pager_.get(), 0),
        up_(experts.up.value_or(experts.gate), weights, pager_.get(), experts.up ? 1 : 0),
        down_(experts.down, weights, pager_.get(), experts.up ? 2 : 1),
        has_up_(experts.up.has_value()),
        shares_input_(gate_.like().type() == up_.like().type()) {}

  ScratchNeeds prepare(const Pass& pass) override {
    const int rows = pass.row_count(result_);
    const int jobs = rows * used_;
    routes_.resize(jobs);
    job_of_route_.resize(jobs);
    jobs_.resize(jobs);
    counts_.resize(pass.width(scores_));
    groups_.reserve(counts_.size());
    const int threads = pass.pool.size();
    for (WorkQueue* queue : {&routing_, &summing_}) queue->reset(rows, threads);
    gathering_.reset(jobs, threads);
    batch_count_ = 0;
    while (batches_.size() < (pager_ ? std::min<size_t>(counts_.size(), jobs) + 1 : 1)) batches_.emplace_back();
    grouping_.reset(rows > 0 ? 1 : 0, threads);

    ScratchLayout shared;
    for (Side* side : {&gate_, &up_, &down_}) {
      side->single = {pass.kernels, side->like(), 1};
      const size_t row_bytes = side->single.staged_row_bytes();
      const bool has_input = side != &up_ || !shares_input_;
      side->alone = has_input ? shared.add<std::byte>(side == &down_ ? 0 : rows * row_bytes) : gate_.alone;
      side->staged = has_input ? shared.add<std::byte>(jobs * row_bytes) : gate_.staged;
      const bool has_products = side != &up_ || has_up_;
      side->products = has_products ? shared.add<float>(size_t{1} * jobs * side->like().outputs()) : gate_.products;
    }
    ScratchLayout own;
    const size_t largest_group = given_ ? jobs : rows;  // a table may name an expert twice
    tile_ = own.add<float>(largest_group *
                           std::max({gate_.like().panel_rows(), up_.like().panel_rows(), down_.like().panel_rows()}));
    return {shared.bytes(), std::max(own.bytes(), pager_ ? pager_->prepare(pass, rows) : 0)};
  }

  void run(const Pass& pass, int thread) override {
    const ThreadPool& pool = pass.pool;
    routing_.finish(pool, thread, [&](int row) { route(pass, row); });
    grouping_.finish(pool, thread, [&](int /*the only item*/) { group(pass); });
    gathering_.finish(pool, thread, [&](int job) { gather(pass, job); });
    for (int batch = 0; batch < batch_count_; ++batch) run_batch(pass, thread, batch);
    summing_.finish(pool, thread, [&](int row) {
      if (pager_ && row == 0) pager_->close();
      sum(pass, row);
    });
  }

 private:
  // One of the three matrices, of all experts.
  struct Side {
    // `index` is its place among a paged expert's matrices.
    Side(const ExpertStack& stack, WeightStore& weights, const ExpertPager* pager, int index) {
      for (const Projection& expert : stack.split()) {
        matrices.push_back(pager != nullptr ? &pager->experts()[matrices.size()].matrices[index]
                                            : &weights.request(expert.weight));
        biases.push_back(expert.read_bias());
      }
      multipliers.resize(matrices.size());
    }

    const PackedMatrix& like() const { return *matrices[0]; }
    std::byte* staged_at(const Pass& pass, int job) const {
      return staged.in(pass.shared_scratch) + job * single.staged_row_bytes();
    }
    std::byte* alone_at(const Pass& pass, int row) const {
      return alone.in(pass.shared_scratch) + row * single.staged_row_bytes();
    }
    float* products_of(const Pass& pass, int job) const {
      return products.in(pass.shared_scratch) + size_t{1} * job * like().outputs();
    }

    std::vector<const PackedMatrix*> matrices;
    std::vector<std::vector<float>> biases;
    Multiplier single;
    std::vector<Multiplier> multipliers;     // by group
    ScratchLayout::Array<std::byte> alone;   // by row, which is quantised once for all its experts
    ScratchLayout::Array<std::byte> staged;  // by job
    ScratchLayout::Array<float> products;    // by job
  };

  // The jobs of one expert that has any.
  struct Group {
    int expert;
    int first;
    int count;
  };
  struct Job {
    int row;
    int group;
  };

  // Some neighbouring groups.
  struct Batch {
    int first_group = 0;
    int first_job = 0;
    WorkQueue opening, packing, rising, gating, falling;
  };

  void run_batch(const Pass& pass, int thread, int index) {
    const ThreadPool& pool = pass.pool;
    Batch& batch = batches_[index];
    if (pager_) {
      batch.opening.finish(pool, thread,
                           [&](int /*the only item*/) { batch.packing.reset(pager_->open(index), pool.size()); });
      batch.packing.finish(pool, thread, [&](int /*a slice*/) { pager_->pack_next(); });
    }
    const int gate_panels = gate_.like().panels();
    batch.rising.finish(pool, thread, [&](int item) {
      if (pager_ && index == 0 && item-- == 0) return pager_->read_ahead(pass, input_, pass.scratch[thread]);
      const int panel = item % rising_panels();
      multiply(pass, thread, panel < gate_panels ? gate_ : up_, batch.first_group + item / rising_panels(),
               panel < gate_panels ? panel : panel - gate_panels);
    });
    batch.gating.finish(pool, thread, [&](int job) { activate(pass, batch.first_job + job); });
    const int down_panels = down_.like().panels();
    batch.falling.finish(pool, thread, [&](int item) {
      multiply(pass, thread, down_, batch.first_group + item / down_panels, item % down_panels);
    });
  }

  int rising_panels() const { return gate_.like().panels() + (has_up_ ? up_.like().panels() : 0); }

  void route(const Pass& pass, int row) {
    router_.route({pass.row(scores_, row), counts_.size()}, given_ ? pass.row(*given_, row) : nullptr,
                  std::span(routes_).subspan(row * used_, used_));
    gate_.single.stage(pass.row(input_, row), 0, gate_.alone_at(pass, row));
    if (!shares_input_) up_.single.stage(pass.row(input_, row), 0, up_.alone_at(pass, row));
  }

  // No thread comes to the queues of panels before this is done.
  void group(const Pass& pass) {
    std::ranges::fill(counts_, 0);
    for (const scalar::Route& each : routes_) ++counts_[each.expert];
    groups_.clear();
    if (pager_) pager_->plan(routes_, counts_);
    const size_t candidates = pager_ ? pager_->order().size() : counts_.size();
    for (int at = 0, first = 0; at < candidates; ++at) {
      const int expert = pager_ ? pager_->order()[at] : at;
      const int count = counts_[expert];
      if (count == 0) continue;
      for (Side* side : {&gate_, &up_, &down_}) side->multipliers[groups_.size()] = {pass.kernels, side->like(), count};
      counts_[expert] = static_cast<int>(groups_.size());  // from here on, its group
      groups_.push_back({expert, first, 0});
      first += count;
    }
    for (int index = 0; index < routes_.size(); ++index) {
      const int which = counts_[routes_[index].expert];
      job_of_route_[index] = groups_[which].first + groups_[which].count++;
      jobs_[job_of_route_[index]] = {index / used_, which};
    }
    if (!pager_) return add_batch(0, static_cast<int>(groups_.size()), pass.pool.size());
    for (const ExpertPager::Batch& batch : pager_->batches()) add_batch(batch.first, batch.end, pass.pool.size());
  }

  void add_batch(int first_group, int end_group, int threads) {
    const auto first_job_of = [&](int which) {
      return which < groups_.size() ? groups_[which].first : static_cast<int>(jobs_.size());
    };
    const int reading_ahead = pager_ && batch_count_ == 0 ? 1 : 0;
    Batch& batch = batches_[batch_count_++];
    batch.first_group = first_group;
    batch.first_job = first_job_of(first_group);
    batch.opening.reset(1, threads);
    batch.rising.reset(reading_ahead + (end_group - first_group) * rising_panels(), threads);
    batch.gating.reset(first_job_of(end_group) - batch.first_job, threads);
    batch.falling.reset((end_group - first_group) * down_.like().panels(), threads);
  }

  void gather(const Pass& pass, int job) const {
    const auto [row, which] = jobs_[job];
    const int first = groups_[which].first;
    gate_.multipliers[which].restage(gate_.alone_at(pass, row), job - first, gate_.staged_at(pass, first));
    if (!shares_input_)
      up_.multipliers[which].restage(up_.alone_at(pass, row), job - first, up_.staged_at(pass, first));
  }

  void multiply(const Pass& pass, int thread, const Side& side, int which, int panel) const {
    const auto [expert, first, count] = groups_[which];
    const PackedMatrix& matrix = *side.matrices[expert];
    float* tile = tile_.in(pass.scratch[thread]);
    side.multipliers[which].multiply(matrix, panel, side.staged_at(pass, first), tile);
    const int start = panel * matrix.panel_rows();
    const int outputs = std::min(matrix.panel_rows(), matrix.outputs() - start);
    for (int job = first; job < first + count; ++job, tile += matrix.panel_rows()) {
      float* out = side.products_of(pass, job) + start;
      if (side.biases[expert].empty()) {
        std::copy_n(tile, outputs, out);
      } else {
        std::transform(tile, tile + outputs, &side.biases[expert][start], out, std::plus());
      }
    }
  }

  void activate(const Pass& pass, int job) const {
    float* hidden = gate_.products_of(pass, job);
    if (limit_ > 0)
      scalar::limit_gates({hidden, size_t{1} * gate_.like().outputs()}, up_.products_of(pass, job), limit_);
    pass.kernels.gate(activation_, hidden, up_.products_of(pass, job), gate_.like().outputs(), hidden);
    const int which = jobs_[job].group;
    const int first = groups_[which].first;
    down_.multipliers[which].stage(hidden, job - first, down_.staged_at(pass, first));
  }

  void sum(const Pass& pass, int row) const {
    const int width = pass.width(result_);
    float* out = pass.row(result_, row);
    std::fill_n(out, width, 0);
    for (int index = row * used_; index < (row + 1) * used_; ++index) {
      const float weight = routes_[index].weight;
      const float* y = down_.products_of(pass, job_of_route_[index]);
      for (int i = 0; i < width; ++i) out[i] += weight * y[i];
    }
  }

  std::unique_ptr<ExpertPager> pager_;  // null if all experts are in memory
  int used_;
  Activation activation_;
  float limit_;
  scalar::Router router_;
  Value input_;
  Value scores_;
  std::optional<Value> given_;
  Value result_;
  Side gate_;
  Side up_;
  Side down_;
  bool has_up_;
  bool shares_input_;

  std::vector<scalar::Route> routes_;  // [row][rank]
  std::vector<int> job_of_route_;
  std::vector<Job> jobs_;
  std::vector<int> counts_;  // by expert
  std::vector<Group> groups_;
  ScratchLayout::Array<float> tile_;
  WorkQueue routing_, grouping_, gathering_, summing_;
  std::deque<Batch> batches_;
  int batch_count_ = 0;
};

}  // namespace

std::unique_ptr<Step> experts_step(const Graph& graph, const Op& op, WeightStore& weights) {
  ExpertCache* cache = weights.expert_cache();
  return std::make_unique<ExpertsStep>(
      std::get<op::Experts>(op.kind), op, weights,
      cache != nullptr ? std::make_unique<ExpertPager>(graph, op, *cache, weights) : nullptr);
}

}  // namespace hunch::cpu
