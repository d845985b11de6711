#include "backends/cpu/picked_linear_step.h"

#include <algorithm>

#include "backends/cpu/multiplier.h"
#include "backends/cpu/work_queue.h"

namespace hunch::cpu {
namespace {

// The matrices are small and the rows many, so a thread takes whole rows.
class PickedLinearStep final : public Step {
 public:
  PickedLinearStep(const gguf::Tensor& stack, Value input, Value result, WeightStore& weights)
      : input_(input), result_(result) {
    for (int64_t index = 0; index < stack.shape[2]; ++index)
      matrices_.push_back(&weights.request(stack.slice(index * stack.shape[1], stack.shape[1])));
  }

  ScratchNeeds prepare(const Pass& pass) override {
    multiplier_ = {pass.kernels, *matrices_[0], 1};
    rows_.reset(pass.row_count(result_), pass.pool.size());
    ScratchLayout layout;
    staged_ = layout.add<std::byte>(multiplier_.staged_row_bytes());
    products_ = layout.add<float>(multiplier_.panel_rows());
    return {.per_thread = layout.bytes()};
  }

  void run(const Pass& pass, int thread) override {
    std::byte* staged = staged_.in(pass.scratch[thread]);
    float* products = products_.in(pass.scratch[thread]);
    rows_.finish(pass.pool, thread, [&](int row) {
      const PackedMatrix& matrix = *matrices_[pass.input.tokens[row]];
      multiplier_.stage(pass.row(input_, row), 0, staged);
      for (int panel = 0, done = 0; done < matrix.outputs(); ++panel, done += multiplier_.panel_rows()) {
        multiplier_.multiply(matrix, panel, staged, products);
        std::copy_n(products, std::min(multiplier_.panel_rows(), matrix.outputs() - done),
                    pass.row(result_, row) + done);
      }
    });
  }

 private:
  Value input_;
  Value result_;
  std::vector<const PackedMatrix*> matrices_;

  Multiplier multiplier_;
  ScratchLayout::Array<std::byte> staged_;
  ScratchLayout::Array<float> products_;
  WorkQueue rows_;
};

}  // namespace

std::unique_ptr<Step> picked_linear_step(const op::PickedLinear& picked, Value input, Value result,
                                         WeightStore& weights) {
  return std::make_unique<PickedLinearStep>(picked.stack, input, result, weights);
}

}  // namespace hunch::cpu
