#include "backends/cpu/matmul_step.h"

#include <algorithm>
#include <utility>

#include "backends/cpu/work_queue.h"

namespace hunch::cpu {
namespace {

// Up to this many rows, each thread normalises and quantises the input for itself, which costs less than a wait and
// the transfers between cores.
constexpr int kMaxPrivateRows = 2;

// How far ahead of the weights in use a lone tile requests memory: about the latency times one core's bandwidth.
constexpr size_t kPrefetchBytes = 4096;

// From this many tiles' worth of tokens on, it pays to unpack the weights once for all.
constexpr int kMinTilesForMany = 4;

class MatmulStep final : public Step {
 public:
  explicit MatmulStep(Matmul matmul) : matmul_(std::move(matmul)), shape_(*matmul_.targets[0].matrix) {}

  ScratchNeeds prepare(const Pass& pass) override {
    rows_ = pass.row_count(matmul_.input);
    kernel_ = shape_.format().coding_id ? &pass.kernels.quantized.by_coding[shape_.format().coding_index()] : nullptr;
    int panels = 0;
    for (const Matmul::Target& target : matmul_.targets) panels += target.matrix->panels();
    shared_rows_.reset(rows_ > kMaxPrivateRows ? rows_ : 0, pass.pool.size());
    panels_.reset(rows_ == 0 ? 0 : panels, pass.pool.size());

    if (kernel_ != nullptr) group_tokens(pass.kernels.quantized.max_tokens);
    const size_t input_row_bytes =
        kernel_ == nullptr ? shape_.inputs() * sizeof(float) : size_t{1} * blocks() * kernel_->input_block_bytes;
    ScratchLayout layout;
    normed_ = layout.add<float>(shape_.inputs());
    products_ = layout.add<float>(size_t{2} * rows_ * shape_.panel_rows());
    private_input_ = layout.add<std::byte>(kMaxPrivateRows * input_row_bytes);
    panel_ = layout.add<std::byte>(shape_.scratch_bytes());
    return {.shared = rows_ * input_row_bytes, .per_thread = layout.bytes()};
  }

  void run(const Pass& pass, int thread) override {
    std::byte* scratch = pass.scratch[thread];
    shared_rows_.finish(pass.pool, thread,
                        [&](int row) { stage_input(pass, row, row + 1, pass.shared_scratch, scratch); });
    bool has_input = rows_ > kMaxPrivateRows;
    std::byte* input = has_input ? pass.shared_scratch : private_input_.in(scratch);

    float* products = products_.in(scratch);
    const int product_count = rows_ * shape_.panel_rows();
    panels_.finish(pass.pool, thread, [&](int panel) {
      if (!std::exchange(has_input, true)) stage_input(pass, 0, rows_, input, scratch);
      const Matmul::Target* target = matmul_.targets.data();
      for (; panel >= target->matrix->panels(); ++target) panel -= target->matrix->panels();

      multiply(pass.kernels, *target->matrix, panel, input, scratch, products);
      if (target->up != nullptr) {
        multiply(pass.kernels, *target->up, panel, input, scratch, products + product_count);
        pass.kernels.silu_gate(products, products + product_count, product_count);
      }
      store(pass, *target, panel * shape_.panel_rows(), products);
    });
  }

 private:
  int blocks() const { return shape_.inputs() / contract::kBlock; }

  // A group of tokens for each tile: near-equal ones, or a large one and the rest.
  void group_tokens(int max_tokens) {
    group_starts_.assign(1, 0);
    has_many_ = kernel_->many != nullptr && rows_ >= kMinTilesForMany * max_tokens;
    if (has_many_) group_starts_.push_back(rows_ / max_tokens * max_tokens);
    const int rest = rows_ - group_starts_.back();
    const int groups = ceil_div(rest, rest <= max_tokens ? max_tokens : kernel_->best_tokens);
    for (int group = 0; group < groups; ++group)
      group_starts_.push_back(group_starts_.back() + (rest + group) / groups);
  }

  // Writes rows `first` to `end` - 1 of the input as the kernel reads them.
  void stage_input(const Pass& pass, int first, int end, std::byte* out, std::byte* scratch) const {
    auto group = group_starts_.begin();
    for (int row = first; row < end; ++row) {
      const float* x = pass.row(matmul_.input, row);
      if (const auto& norm = matmul_.norm) {
        pass.kernels.rms_norm(x, norm->gain.data(), norm->epsilon, shape_.inputs(), normed_.in(scratch));
        x = normed_.in(scratch);
      }
      if (kernel_ == nullptr) {
        std::copy_n(x, shape_.inputs(), reinterpret_cast<float*>(out) + size_t{1} * row * shape_.inputs());
      } else {
        while (group[1] <= row) ++group;
        const size_t block_bytes = kernel_->input_block_bytes;
        pass.kernels.quantized.quantize(kernel_->input, x, blocks(),
                                        out + (size_t{1} * group[0] * blocks() + row - group[0]) * block_bytes,
                                        (group[1] - group[0]) * block_bytes);
      }
    }
  }

  void multiply(const Kernels& kernels, const PackedMatrix& matrix, int index, const std::byte* input,
                std::byte* scratch, float* out) const {
    if (kernel_ == nullptr) {
      multiply_floats(kernels, matrix.float_panel(index), input, out);
    } else {
      multiply_quantized(matrix.quantized_panel(index, panel_.in(scratch)), input, out);
    }
    if (const float factor = matrix.factor(); factor != 1)
      std::for_each_n(out, rows_ * shape_.panel_rows(), [factor](float& product) { product *= factor; });
  }

  void multiply_quantized(const Panel& panel, const std::byte* input, float* out) const {
    // Only the first tile reads the panel from memory. With several, each requests its share of the next panel, so that
    // memory is busy all the time.
    const int groups = static_cast<int>(group_starts_.size()) - 1;
    const bool is_paced = groups > 1 && !has_many_;
    Tile tile{panel.codes, panel.plane_stride, panel.scales, blocks()};
    tile.prefetch_pace = is_paced ? ceil_div(kFullPace, groups) : kFullPace;
    for (int group = 0; group < groups; ++group) {
      const int first = group_starts_[group];
      tile.inputs = input + size_t{1} * first * blocks() * kernel_->input_block_bytes;
      tile.tokens = group_starts_[group + 1] - first;
      tile.out = out + first * shape_.panel_rows();
      tile.prefetch_block = is_paced ? blocks() + blocks() * group / groups : prefetch_blocks_;
      (has_many_ && group == 0 ? kernel_->many : kernel_->few[tile.tokens - 1])(tile);
    }
  }

  void multiply_floats(const Kernels& kernels, const std::byte* panel, const std::byte* input, float* out) const {
    const auto product = shape_.type() == gguf::TensorType::f32   ? kernels.product_f32
                         : shape_.type() == gguf::TensorType::f16 ? kernels.product_f16
                                                                  : kernels.product_bf16;
    const size_t inputs = shape_.inputs();
    product({.a = reinterpret_cast<const float*>(input),
             .a_stride = inputs,
             .rows = rows_,
             .b = panel,
             .b_step = contract::kLanes,
             .b_block = contract::kLanes * inputs,
             .blocks = shape_.panel_rows() / contract::kLanes,
             .depth = shape_.inputs(),
             .c = out,
             .c_stride = static_cast<size_t>(shape_.panel_rows()),
             .accumulate = false,
             .prefetch = panel + shape_.panel_bytes()});
  }

  void store(const Pass& pass, const Matmul::Target& target, int first_output, const float* products) const {
    const int count = std::min(shape_.panel_rows(), target.matrix->outputs() - first_output);
    for (int row = 0; row < rows_; ++row, products += shape_.panel_rows()) {
      float* out = pass.row(target.result, row) + first_output;
      if (target.residual) {
        std::transform(products, products + count, pass.row(*target.residual, row) + first_output, out, std::plus());
      } else {
        std::copy_n(products, count, out);
      }
    }
  }

  Matmul matmul_;
  const PackedMatrix& shape_;  // the first matrix; all have its type and its inputs
  int prefetch_blocks_ = static_cast<int>(ceil_div(kPrefetchBytes * blocks(), shape_.panel_bytes()));

  int rows_ = 0;
  std::vector<int> group_starts_;  // ends with rows_
  bool has_many_ = false;
  const QuantizedKernel* kernel_ = nullptr;  // null for floats
  ScratchLayout::Array<float> normed_;
  ScratchLayout::Array<float> products_;  // [gate, up][rows][panel rows]
  ScratchLayout::Array<std::byte> private_input_;
  ScratchLayout::Array<std::byte> panel_;
  WorkQueue shared_rows_;
  WorkQueue panels_;
};

}  // namespace

std::unique_ptr<Step> matmul_step(Matmul matmul) { return std::make_unique<MatmulStep>(std::move(matmul)); }

}  // namespace hunch::cpu
