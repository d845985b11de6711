#include "backends/cpu/multiplier.h"

#include <algorithm>
#include <cstring>

namespace hunch::cpu {
namespace {

// From this many tiles' worth of tokens on, it pays to unpack the weights once for all.
constexpr int kMinTilesForMany = 4;

}  // namespace

Multiplier::Multiplier(const Kernels& kernels, const PackedMatrix& like, int rows)
    : kernels_(&kernels), rows_(rows), staged_row_bytes_(like.inputs() * sizeof(float)) {
  if (!like.format().coding_id) return;
  kernel_ = &kernels.quantized.by_coding[like.format().coding_index()];
  blocks_ = like.inputs() / contract::kBlock;
  staged_row_bytes_ = size_t{1} * blocks_ * kernel_->input_block_bytes;
  prefetch_blocks_ = static_cast<int>(ceil_div(kernels.quantized.prefetch.bytes * blocks_, like.panel_bytes()));

  const int max_tokens = kernels.quantized.max_tokens;
  if (kernel_->many != nullptr && rows >= kMinTilesForMany * max_tokens) many_ = rows / max_tokens * max_tokens;
  const int rest = rows - many_;
  if (rest == 0) return;
  groups_ = ceil_div(rest, rest <= max_tokens ? max_tokens : kernel_->best_tokens);
  shortest_ = rest / groups_;
  short_groups_ = groups_ - rest % groups_;
}

int Multiplier::group_start(int group) const {
  if (many_ > 0 && group-- == 0) return 0;
  return many_ + group * shortest_ + std::max(group - short_groups_, 0);
}

Multiplier::Place Multiplier::place_of(int row) const {
  int group = 0;
  while (group_start(group + 1) <= row) ++group;
  const int first = group_start(group);
  const size_t block_bytes = kernel_->input_block_bytes;
  return {first * staged_row_bytes_ + (row - first) * block_bytes, (group_start(group + 1) - first) * block_bytes};
}

void Multiplier::stage(const float* x, int row, std::byte* staged) const {
  if (kernel_ == nullptr) return restage(reinterpret_cast<const std::byte*>(x), row, staged);
  const auto [offset, stride] = place_of(row);
  kernels_->quantized.quantize(kernel_->input, x, blocks_, staged + offset, stride);
}

void Multiplier::restage(const std::byte* alone, int row, std::byte* staged) const {
  if (kernel_ == nullptr) return void(std::memcpy(staged + row * staged_row_bytes_, alone, staged_row_bytes_));
  const auto [offset, stride] = place_of(row);
  const size_t block_bytes = kernel_->input_block_bytes;
  for (int block = 0; block < blocks_; ++block)
    std::memcpy(staged + offset + block * stride, alone + block * block_bytes, block_bytes);
}

void Multiplier::multiply(const PackedMatrix& matrix, int panel, const std::byte* staged, std::byte* scratch,
                          float* out) const {
  if (kernel_ == nullptr) {
    multiply_floats(matrix, panel, staged, out);
  } else {
    multiply_quantized(matrix, matrix.quantized_panel(panel, scratch), staged, out);
  }
  if (const float factor = matrix.factor(); factor != 1)
    std::for_each_n(out, rows_ * matrix.panel_rows(), [factor](float& product) { product *= factor; });
}

void Multiplier::multiply_quantized(const PackedMatrix& matrix, const Panel& panel, const std::byte* staged,
                                    float* out) const {
  // Only the first tile reads the panel from memory. With several, each requests its share of the next panel, so that
  // memory is busy all the time.
  const int groups = group_count();
  const bool is_paced = groups > 1 && many_ == 0;
  Tile tile{panel.codes, panel.plane_stride, panel.scales, blocks_};
  tile.prefetch_pace = is_paced ? ceil_div(kFullPace, groups) : kFullPace;
  for (int group = 0; group < groups; ++group) {
    const int first = group_start(group);
    tile.inputs = staged + first * staged_row_bytes_;
    tile.tokens = group_start(group + 1) - first;
    tile.out = out + first * matrix.panel_rows();
    tile.prefetch_block = is_paced ? blocks_ + blocks_ * group / groups : prefetch_blocks_;
    (many_ > 0 && group == 0 ? kernel_->many : kernel_->few[tile.tokens - 1])(tile);
  }
}

void Multiplier::multiply_floats(const PackedMatrix& matrix, int panel, const std::byte* staged, float* out) const {
  const auto product = matrix.type() == gguf::TensorType::f32   ? kernels_->product_f32
                       : matrix.type() == gguf::TensorType::f16 ? kernels_->product_f16
                                                                : kernels_->product_bf16;
  const size_t inputs = matrix.inputs();
  const int outputs = std::min(matrix.panel_rows(), matrix.outputs() - panel * matrix.panel_rows());
  product({.a = reinterpret_cast<const float*>(staged),
           .a_stride = inputs,
           .rows = rows_,
           .b = matrix.float_panel(panel),
           .b_step = contract::kLanes,
           .b_block = contract::kLanes * inputs,
           .blocks = ceil_div(outputs, contract::kLanes),
           .depth = matrix.inputs(),
           .c = out,
           .c_stride = static_cast<size_t>(matrix.panel_rows()),
           .accumulate = false,
           .prefetch = matrix.float_panel(panel + 1)});
}

}  // namespace hunch::cpu
