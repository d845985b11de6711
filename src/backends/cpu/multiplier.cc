#include "backends/cpu/multiplier.h"

#include <algorithm>
#include <cstring>

namespace hunch::cpu {

Multiplier::Multiplier(const Kernels& kernels, const PackedMatrix& like, int rows)
    : kernels_(&kernels),
      rows_(rows),
      panel_rows_(like.panel_rows()),
      staged_row_bytes_(like.inputs() * sizeof(float)) {
  if (!like.format().coding_id) return;
  kernel_ = &kernels.quantized.by_coding[like.format().coding_index()];
  blocks_ = like.inputs() / contract::kBlock;
  staged_row_bytes_ = size_t{1} * blocks_ * kernel_->input_block_bytes;
  prefetch_blocks_ = static_cast<int>(ceil_div(kernels.quantized.prefetch.bytes * blocks_, like.panel_bytes()));

  if (rows == 0) return;
  const bool is_one_tile = rows <= kernels.quantized.max_tokens || kernel_->many != nullptr;
  groups_ = is_one_tile ? 1 : ceil_div(rows, kernel_->best_tokens);
  shortest_ = rows / groups_;
  short_groups_ = groups_ - rows % groups_;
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

void Multiplier::multiply(const PackedMatrix& matrix, int panel, const std::byte* staged, float* out) const {
  if (kernel_ == nullptr) {
    multiply_floats(matrix, panel, staged, out);
  } else if (matrix.format().grid != nullptr) {
    multiply_grid(matrix, panel, staged, out);
  } else {
    multiply_quantized(matrix.quantized_panel(panel), staged, out);
  }
  if (const float factor = matrix.factor(); factor != 1)
    std::for_each_n(out, rows_ * panel_rows_, [factor](float& product) { product *= factor; });
}

void Multiplier::run_tile(Tile& tile, int group, int first_block, const std::byte* staged, float* out) const {
  const int first = group_start(group);
  tile.tokens = group_start(group + 1) - first;
  tile.inputs = staged + first * staged_row_bytes_ + size_t{1} * first_block * tile.tokens * kernel_->input_block_bytes;
  tile.out = out + first * panel_rows_;
  tile.accumulates = first_block > 0;
  (tile.tokens > kernels_->quantized.max_tokens ? kernel_->many : kernel_->few[tile.tokens - 1])(tile);
}

void Multiplier::multiply_quantized(const Panel& panel, const std::byte* staged, float* out) const {
  // Only the first tile reads the panel from memory. With several, each requests its share of the next panel, so that
  // memory is busy all the time.
  Tile tile{panel.codes, panel.plane_stride, panel.scales, blocks_};
  tile.prefetch_pace = ceil_div(kFullPace, groups_);
  for (int group = 0; group < groups_; ++group) {
    tile.prefetch_block = groups_ > 1 ? blocks_ + blocks_ * group / groups_ : prefetch_blocks_;
    run_tile(tile, group, 0, staged, out);
  }
}

// Expands a few blocks at a time, which all tiles then find in L1.
void Multiplier::multiply_grid(const PackedMatrix& matrix, int panel, const std::byte* staged, float* out) const {
  constexpr int kPlanes = panel_shape(gguf::kGridCoding).planes;
  static_assert(gguf::kGridCoding.bits == 8);  // so there is no `many`, which cannot accumulate
  alignas(64) std::byte codes[kPlanes * expansion_plane_stride(kMaxPanelRows)];
  alignas(64) std::byte scales[sizeof(float) * 2 * kExpansionBlocks * kMaxPanelRows];
  const gguf::Grid* grid = matrix.format().grid;
  Tile tile{codes, expansion_plane_stride(matrix.panel_rows()), scales};
  for (int block = 0; block < blocks_; block += tile.blocks) {
    tile.blocks = std::min(kExpansionBlocks, blocks_ - block);
    kernels_->quantized.expand[static_cast<int>(grid->id)](
        {grid, matrix.grid_panel(panel, block), tile.blocks, codes, scales});
    for (int group = 0; group < groups_; ++group) run_tile(tile, group, block, staged, out);
  }
}

void Multiplier::multiply_floats(const PackedMatrix& matrix, int panel, const std::byte* staged, float* out) const {
  const auto product = matrix.type() == gguf::TensorType::f32   ? kernels_->product_f32
                       : matrix.type() == gguf::TensorType::f16 ? kernels_->product_f16
                                                                : kernels_->product_bf16;
  const size_t inputs = matrix.inputs();
  const int outputs = std::min(panel_rows_, matrix.outputs() - panel * panel_rows_);
  product({.a = reinterpret_cast<const float*>(staged),
           .a_stride = inputs,
           .rows = rows_,
           .b = matrix.float_rows(panel * panel_rows_),
           .b_step = contract::kLanes,
           .b_block = contract::kLanes * inputs,
           .blocks = ceil_div(outputs, contract::kLanes),
           .depth = matrix.inputs(),
           .c = out,
           .c_stride = static_cast<size_t>(panel_rows_),
           .accumulate = false,
           .prefetch = matrix.float_rows((panel + 1) * panel_rows_)});
}

}  // namespace hunch::cpu
