#include "backends/cpu/packed_matrix.h"

#include <cassert>
#include <cstring>

namespace hunch::cpu {

PackedMatrix::PackedMatrix(const gguf::Tensor& tensor, const Kernels& kernels)
    : format_(gguf::format_of(tensor.type)),
      factor_(tensor.factor),
      inputs_(static_cast<int>(tensor.width())),
      outputs_(static_cast<int>(tensor.rows())),
      panel_rows_(format_.coding_id ? kernels.quantized.panel_rows : kFloatPanelRows) {
  if (format_.grid != nullptr) {
    grid_layout_.emplace(format_, inputs_, panel_rows_);
  } else if (format_.coding_id) {
    layout_.emplace(format_, inputs_, panel_rows_, panels());
  }
}

size_t PackedMatrix::bytes() const {
  return layout_ ? layout_->bytes() : panels() * (grid_layout_ ? grid_layout_->panel_bytes() : panel_bytes());
}

Panel PackedMatrix::quantized_panel(int index) const {
  assert(layout_);
  return layout_->panel(data_, index);
}

const std::byte* PackedMatrix::grid_panel(int index, int block) const {
  assert(grid_layout_);
  return data_ + index * grid_layout_->panel_bytes() + grid_layout_->offset_of(block);
}

// Calls copy(offset in the stored row, place in the matrix, size) for each number of a row.
template <class Copy>
void PackedMatrix::for_each_float(int row, Copy copy) const {
  using contract::kLanes;
  const size_t row_bytes = format_.row_bytes(inputs_);
  const auto copy_all = [&](auto size) {  // a constant, so that each copy is one instruction
    std::byte* start = data_ + row / kLanes * kLanes * row_bytes + row % kLanes * size;
    for (size_t at = 0; at < row_bytes; at += size) copy(at, start + at * kLanes, size);
  };
  if (format_.block_bytes == 4) return copy_all(std::integral_constant<size_t, 4>());
  copy_all(std::integral_constant<size_t, 2>());
}

void PackedMatrix::pack(int index, const std::byte* rows) {
  if (grid_layout_) {
    grid_layout_->pack(rows, data_ + index * grid_layout_->panel_bytes());
  } else if (layout_) {
    layout_->pack(rows, layout_->panel(data_, index));
  } else {
    for (int row = 0; row < panel_rows_; ++row, rows += format_.row_bytes(inputs_))
      for_each_float(index * panel_rows_ + row,
                     [rows](size_t at, std::byte* place, auto size) { std::memcpy(place, rows + at, size); });
  }
}

void PackedMatrix::unpack_row(int row, float* out) const {
  const std::span<float> weights(out, inputs_);
  if (grid_layout_) return grid_layout_->decode_row(grid_panel(row / panel_rows_, 0), row % panel_rows_, out);
  if (layout_) return layout_->decode_row(layout_->panel(data_, row / panel_rows_), row % panel_rows_, out);
  for_each_float(
      row, [&](size_t at, const std::byte* place, auto size) { format_.decode(place, weights.subspan(at / size, 1)); });
}

}  // namespace hunch::cpu
