#include "backends/cpu/recurrence.h"
#include "backends/cpu/work_queue.h"

namespace hunch::cpu {
namespace {

class RowWiseStep final : public Step {
 public:
  RowWiseStep(const Op& op, scalar::RowFunction function)
      : state_(std::get<op::RowWise>(op.kind).state),
        operands_(op.operands),
        result_(op.result),
        function_(std::move(function)) {}

  ScratchNeeds prepare(const Pass& pass) override {
    const int rows = pass.row_count(result_), threads = pass.pool.size();
    recording_.reset(state_ && most_spares(pass) > 0 ? rows : 0, threads);
    rows_.reset(rows, threads);
    committing_.reset(state_ ? static_cast<int>(pass.walks.size()) : 0, threads);
    inputs_ = state_ ? pass.graph.states()[*state_].taps : static_cast<int>(operands_.size());
    return {.per_thread = inputs_ * sizeof(const float*)};
  }

  void run(const Pass& pass, int thread) override {
    const auto history = [&] { return InputHistory{pass, pass.cache.state(state_.value_or(0)), operands_[0]}; };
    recording_.finish(pass.pool, thread, [&](int row) { history().record(row); });
    rows_.finish(pass.pool, thread, [&](int row) {
      const std::span inputs(reinterpret_cast<const float**>(pass.scratch[thread]), inputs_);
      const int node = pass.node_of(result_, row), position = pass.rows[node].position();
      for (int i = 0; i < inputs_; ++i)
        inputs[i] = state_ ? history().at(row, position + 1 - inputs_ + i) : pass.row(operands_[i], row);
      function_({inputs, position, node < pass.input.tokens.size() ? pass.input.tokens[node] : 0},
                pass.row(result_, row));
    });
    committing_.finish(pass.pool, thread, [&](int segment) { history().commit(pass.walks[segment]); });
  }

 private:
  std::optional<int> state_;
  std::vector<Value> operands_;
  Value result_;
  scalar::RowFunction function_;

  int inputs_ = 0;
  WorkQueue recording_;
  WorkQueue rows_;
  WorkQueue committing_;
};

}  // namespace

std::unique_ptr<Step> row_wise_step(const Op& op, scalar::RowFunction function) {
  return std::make_unique<RowWiseStep>(op, std::move(function));
}

}  // namespace hunch::cpu
