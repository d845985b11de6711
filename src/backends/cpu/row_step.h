#pragma once

#include <functional>

#include "backends/cpu/step.h"
#include "backends/cpu/work_queue.h"

namespace hunch::cpu {

// A light op that computes each row of its result by itself.
class RowStep final : public Step {
 public:
  using Function = std::function<void(const Pass& pass, int row, float* out)>;

  RowStep(Value result, Function function) : result_(result), function_(std::move(function)) {}

  ScratchNeeds prepare(const Pass& pass) override {
    rows_.reset(pass.row_count(result_), pass.pool.size());
    return {};
  }

  void run(const Pass& pass, int thread) override {
    rows_.finish(pass.pool, thread, [&](int row) { function_(pass, row, pass.row(result_, row)); });
  }

 private:
  Value result_;
  Function function_;
  WorkQueue rows_;
};

}  // namespace hunch::cpu
