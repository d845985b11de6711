#include "backends/cpu/matmul_step.h"

#include <algorithm>
#include <utility>

#include "backends/cpu/multiplier.h"
#include "backends/cpu/work_queue.h"

namespace hunch::cpu {
namespace {

// Up to this many rows, each thread normalises and quantises the input for itself, which costs less than a wait and
// the transfers between cores.
constexpr int kMaxPrivateRows = 2;

class MatmulStep final : public Step {
 public:
  explicit MatmulStep(Matmul matmul) : matmul_(std::move(matmul)), shape_(*matmul_.targets[0].matrix) {}

  ScratchNeeds prepare(const Pass& pass) override {
    rows_ = pass.row_count(matmul_.input);
    multiplier_ = {pass.kernels, shape_, rows_};
    if (shape_.panels() < pass.pool.size()) multiplier_.narrow();  // as for a mixture's router
    panel_ends_.clear();
    int panels = 0;
    for (const Matmul::Target& target : matmul_.targets)
      panel_ends_.push_back(panels += ceil_div(pass.width(target.result), multiplier_.panel_rows()));
    shared_rows_.reset(rows_ > kMaxPrivateRows ? rows_ : 0, pass.pool.size());
    panels_.reset(rows_ == 0 ? 0 : panels, pass.pool.size());

    ScratchLayout layout;
    normed_ = layout.add<float>(shape_.inputs());
    products_ = layout.add<float>(size_t{2} * rows_ * multiplier_.panel_rows());
    private_input_ = layout.add<std::byte>(kMaxPrivateRows * multiplier_.staged_row_bytes());
    return {.shared = rows_ * multiplier_.staged_row_bytes(), .per_thread = layout.bytes()};
  }

  void run(const Pass& pass, int thread) override {
    std::byte* scratch = pass.scratch[thread];
    shared_rows_.finish(pass.pool, thread,
                        [&](int row) { stage_input(pass, row, row + 1, pass.shared_scratch, scratch); });
    bool has_input = rows_ > kMaxPrivateRows;
    std::byte* input = has_input ? pass.shared_scratch : private_input_.in(scratch);

    float* products = products_.in(scratch);
    const int product_count = rows_ * multiplier_.panel_rows();
    panels_.finish(pass.pool, thread, [&](int panel) {
      if (!std::exchange(has_input, true)) stage_input(pass, 0, rows_, input, scratch);
      size_t index = 0;
      while (panel >= panel_ends_[index]) ++index;
      if (index > 0) panel -= panel_ends_[index - 1];
      const Matmul::Target& target = matmul_.targets[index];

      multiplier_.multiply(*target.matrix, panel, input, products);
      if (target.up != nullptr) multiplier_.multiply(*target.up, panel, input, products + product_count);
      store(pass, target, panel * multiplier_.panel_rows(), products);
    });
  }

 private:
  void stage_input(const Pass& pass, int first, int end, std::byte* out, std::byte* scratch) const {
    for (int row = first; row < end; ++row) {
      const float* x = pass.row(matmul_.input, row);
      if (const auto& norm = matmul_.norm) {
        pass.kernels.rms_norm(x, norm->gain.data(), norm->epsilon, shape_.inputs(), normed_.in(scratch));
        x = normed_.in(scratch);
      }
      multiplier_.stage(x, row, out);
    }
  }

  void store(const Pass& pass, const Matmul::Target& target, int first_output, float* products) const {
    const int count = std::min(multiplier_.panel_rows(), pass.width(target.result) - first_output);
    const size_t stride = multiplier_.panel_rows(), width = pass.width(target.result);
    const int all = rows_ * multiplier_.panel_rows();
    const float* addend = target.bias.empty() ? nullptr : &target.bias[first_output];
    if (addend != nullptr && (target.activation || target.residual))
      pass.kernels.add_rows({products, stride, std::exchange(addend, nullptr), 0, products, stride, rows_, count});
    if (target.activation)
      pass.kernels.gate(*target.activation, products, target.up != nullptr ? products + all : nullptr, all, products);
    if (target.residual) addend = pass.row(*target.residual, 0) + first_output;
    pass.kernels.add_rows({products, stride, addend, target.residual ? width : 0,
                           pass.row(target.result, 0) + first_output, width, rows_, count});
  }

  Matmul matmul_;
  const PackedMatrix& shape_;  // the first matrix; all have its type and its inputs

  int rows_ = 0;
  Multiplier multiplier_;
  std::vector<int> panel_ends_;  // by target
  ScratchLayout::Array<float> normed_;
  ScratchLayout::Array<float> products_;  // [gate, up][rows][panel rows]
  ScratchLayout::Array<std::byte> private_input_;
  WorkQueue shared_rows_;
  WorkQueue panels_;
};

}  // namespace

std::unique_ptr<Step> matmul_step(Matmul matmul) { return std::make_unique<MatmulStep>(std::move(matmul)); }

}  // namespace hunch::cpu
