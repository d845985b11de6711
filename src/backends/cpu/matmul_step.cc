#include "backends/cpu/matmul_step.h"

#include <algorithm>
#include <utility>

#include "backends/cpu/multiplier.h"
#include "backends/cpu/work_queue.h"
#include "backends/scalar_math.h"

namespace hunch::cpu {
namespace {

// Up to this many rows, each thread normalises and quantises the input for itself, which costs less than a wait and
// the transfers between cores.
constexpr int kMaxPrivateRows = 2;

// A pass with more rows, as an encoder's, is cut into blocks whose staged rows stay in L2 while the panels go by. With
// the fewest, reading the weights again for each block still takes little of the memory's bandwidth.
constexpr int kMaxBlockRows = 128;
constexpr int kMinBlockRows = 48;
constexpr size_t kBlockBytes = 256 << 10;

class MatmulStep final : public Step {
 public:
  explicit MatmulStep(Matmul matmul) : matmul_(std::move(matmul)), shape_(*matmul_.targets[0].matrix) {}

  ScratchNeeds prepare(const Pass& pass) override {
    rows_ = pass.row_count(matmul_.input);
    const size_t staged_bytes = plan_blocks(pass);
    const int panel_rows = blocks_[0].multiplier.panel_rows();
    panel_ends_.clear();
    int panels = 0, most_rows = 0;
    for (const Matmul::Target& target : matmul_.targets)
      panel_ends_.push_back(panels += ceil_div(pass.width(target.result), panel_rows));
    for (const Block& block : blocks_) most_rows = std::max(most_rows, block.staged_rows());
    shared_rows_.reset(rows_ > kMaxPrivateRows ? rows_ : 0, pass.pool.size());
    panels_.reset(rows_ == 0 ? 0 : panels * static_cast<int>(blocks_.size()), pass.pool.size());

    ScratchLayout layout;
    normed_ = layout.add<float>(size_t{2} * shape_.inputs());
    products_ = layout.add<float>(size_t{2} * most_rows * panel_rows);
    private_input_ = layout.add<std::byte>(rows_ > kMaxPrivateRows ? 0 : staged_bytes);
    return {.shared = staged_bytes, .per_thread = layout.bytes()};
  }

  void run(const Pass& pass, int thread) override {
    std::byte* scratch = pass.scratch[thread];
    shared_rows_.finish(pass.pool, thread, [&](int row) { stage_input(pass, row, pass.shared_scratch, scratch); });
    bool has_input = rows_ > kMaxPrivateRows;
    std::byte* input = has_input ? pass.shared_scratch : private_input_.in(scratch);

    panels_.finish(pass.pool, thread, [&](int item) {
      for (int row = std::exchange(has_input, true) ? rows_ : 0; row < rows_; ++row)
        stage_input(pass, row, input, scratch);
      const Block& block = blocks_[item / panel_ends_.back()];
      int panel = item % panel_ends_.back();
      size_t index = 0;
      while (panel >= panel_ends_[index]) ++index;
      if (index > 0) panel -= panel_ends_[index - 1];
      const Matmul::Target& target = matmul_.targets[index];

      float* products = products_.in(scratch);
      float* ups = target.up != nullptr ? products + block.staged_rows() * block.multiplier.panel_rows() : nullptr;
      block.multiply(pass.kernels, *target.matrix, panel, input, products);
      if (ups != nullptr) block.multiply(pass.kernels, *target.up, panel, input, ups);
      store(pass, target, block, panel, products, ups);
    });
  }

 private:
  struct Block {
    RowRange rows;
    std::vector<int> refined;  // its rows whose remainders are staged too, after all of its own
    size_t offset;             // of its staged rows
    Multiplier multiplier;

    int staged_rows() const { return rows.size() + static_cast<int>(refined.size()); }

    void multiply(const Kernels& kernels, const PackedMatrix& matrix, int panel, const std::byte* staged,
                  float* out) const {
      multiplier.multiply(matrix, panel, staged + offset, out);
      const int width = multiplier.panel_rows();
      const float* remainder = out + rows.size() * width;
      for (const int row : refined) {
        float* own = out + (row - rows.first) * width;
        kernels.add_rows({own, 0, std::exchange(remainder, remainder + width), 0, own, 0, 1, width});
      }
    }
  };

  // Returns the bytes of all staged rows.
  size_t plan_blocks(const Pass& pass) {
    const size_t row_bytes = Multiplier(pass.kernels, shape_, 0).staged_row_bytes();
    const int most = std::clamp(static_cast<int>(kBlockBytes / row_bytes), kMinBlockRows, kMaxBlockRows);
    block_rows_ = rows_ <= kMaxBlockRows ? kMaxBlockRows : ceil_div(rows_, ceil_div(rows_, most));
    const bool refines = !pass.is_refined.empty() && shape_.format().coding_id;
    blocks_.clear();
    size_t bytes = 0;
    for (int first = 0; first == 0 || first < rows_; first += block_rows_) {
      Block& block =
          blocks_.emplace_back(Block{.rows = {first, std::min(first + block_rows_, rows_)}, .offset = bytes});
      for (int row = first; refines && row < block.rows.end; ++row) {
        if (pass.is_refined[pass.node_of(matmul_.input, row)]) block.refined.push_back(row);
      }
      block.multiplier = {pass.kernels, shape_, block.staged_rows()};
      if (shape_.panels() < pass.pool.size()) block.multiplier.narrow();  // as for a mixture's router
      bytes += round_up(block.staged_rows() * row_bytes, kCacheLine);
    }
    return bytes;
  }

  void stage_input(const Pass& pass, int row, std::byte* out, std::byte* scratch) const {
    const Block& block = blocks_[row / block_rows_];
    const float* x = pass.row(matmul_.input, row);
    if (const auto& norm = matmul_.norm) {
      pass.kernels.rms_norm(x, norm->gain.data(), norm->epsilon, shape_.inputs(), normed_.in(scratch));
      x = normed_.in(scratch);
    }
    block.multiplier.stage(x, row - block.rows.first, out + block.offset);
    const auto refined = std::ranges::lower_bound(block.refined, row);
    if (refined == block.refined.end() || *refined != row) return;
    float* remainder = normed_.in(scratch) + shape_.inputs();
    scalar::remainder_of({x, static_cast<size_t>(shape_.inputs())}, shape_.format().coding(), remainder);
    block.multiplier.stage(remainder, block.rows.size() + static_cast<int>(refined - block.refined.begin()),
                           out + block.offset);
  }

  static void store(const Pass& pass, const Matmul::Target& target, const Block& block, int panel, float* products,
                    const float* ups) {
    const int rows = block.rows.size(), panel_rows = block.multiplier.panel_rows(), first_output = panel * panel_rows;
    const int count = std::min(panel_rows, pass.width(target.result) - first_output);
    const size_t stride = panel_rows, width = pass.width(target.result);
    const float* addend = target.bias.empty() ? nullptr : &target.bias[first_output];
    if (addend != nullptr && (target.activation || target.residual))
      pass.kernels.add_rows({products, stride, std::exchange(addend, nullptr), 0, products, stride, rows, count});
    if (target.activation) pass.kernels.gate(*target.activation, products, ups, rows * panel_rows, products);
    if (target.residual) addend = pass.row(*target.residual, block.rows.first) + first_output;
    pass.kernels.add_rows({products, stride, addend, target.residual ? width : 0,
                           pass.row(target.result, block.rows.first) + first_output, width, rows, count});
  }

  Matmul matmul_;
  const PackedMatrix& shape_;  // the first matrix; all have its type and its inputs

  int rows_ = 0;
  int block_rows_ = 0;
  std::vector<Block> blocks_;
  std::vector<int> panel_ends_;           // by target
  ScratchLayout::Array<float> normed_;    // and then a remainder
  ScratchLayout::Array<float> products_;  // [gate, up][rows][panel rows]
  ScratchLayout::Array<std::byte> private_input_;
  WorkQueue shared_rows_;
  WorkQueue panels_;  // of each block
};

}  // namespace

std::unique_ptr<Step> matmul_step(Matmul matmul) { return std::make_unique<MatmulStep>(std::move(matmul)); }

}  // namespace hunch::cpu
