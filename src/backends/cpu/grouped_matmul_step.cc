#include <algorithm>

#include "backends/cpu/matmul_step.h"
#include "backends/cpu/multiplier.h"
#include "backends/cpu/work_queue.h"

namespace hunch::cpu {
namespace {

// An item is a group, or a part of its outputs if there are too few groups for the threads. Each stages its own input.
class GroupedMatmulStep final : public Step {
 public:
  GroupedMatmulStep(const PackedMatrix& matrix, int groups, Value input, Value result)
      : matrix_(matrix), groups_(groups), input_(input), result_(result) {}

  ScratchNeeds prepare(const Pass& pass) override {
    constexpr int kItemsPerThread = 4;
    rows_ = pass.row_count(result_);
    multiplier_ = {pass.kernels, matrix_, rows_};
    parts_ = ceil_div(kItemsPerThread * pass.pool.size(), groups_);
    items_.reset(rows_ > 0 ? groups_ * parts_ : 0, pass.pool.size());
    ScratchLayout own;
    staged_ = own.add<std::byte>(rows_ * multiplier_.staged_row_bytes());
    products_ = own.add<float>(size_t{1} * rows_ * multiplier_.panel_rows());
    return {.per_thread = own.bytes()};
  }

  void run(const Pass& pass, int thread) override {
    items_.finish(pass.pool, thread,
                  [&](int item) { multiply(pass, item / parts_, item % parts_, pass.scratch[thread]); });
  }

 private:
  void multiply(const Pass& pass, int group, int part, std::byte* scratch) const {
    const int outputs = matrix_.outputs() / groups_, size = multiplier_.panel_rows();
    const int first = group * outputs, end = first + outputs;
    const int64_t panels = ceil_div(end, size) - first / size;
    const auto boundary = [&](int index) { return first / size + static_cast<int>(panels * index / parts_); };
    if (boundary(part) == boundary(part + 1)) return;
    for (int row = 0; row < rows_; ++row)
      multiplier_.stage(pass.row(input_, row) + group * matrix_.inputs(), row, staged_.in(scratch));
    float* products = products_.in(scratch);
    for (int panel = boundary(part); panel < boundary(part + 1); ++panel) {
      multiplier_.multiply(matrix_, panel, staged_.in(scratch), products);
      // A panel may reach into a neighbouring group.
      const int from = std::max(panel * size, first), to = std::min((panel + 1) * size, end);
      for (int row = 0; row < rows_; ++row)
        std::copy_n(products + row * size + from - panel * size, to - from, pass.row(result_, row) + from);
    }
  }

  const PackedMatrix& matrix_;
  int groups_;
  Value input_;
  Value result_;

  int rows_ = 0;
  int parts_ = 1;
  Multiplier multiplier_;
  ScratchLayout::Array<std::byte> staged_;
  ScratchLayout::Array<float> products_;
  WorkQueue items_;
};

}  // namespace

std::unique_ptr<Step> grouped_matmul_step(const PackedMatrix& matrix, int groups, Value input, Value result) {
  return std::make_unique<GroupedMatmulStep>(matrix, groups, input, result);
}

}  // namespace hunch::cpu
