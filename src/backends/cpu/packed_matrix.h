#pragma once

#include <cstddef>

#include "backends/cpu/kernels/kernels.h"
#include "base/arithmetic.h"
#include "gguf/reader.h"

namespace hunch::cpu {

// A weight matrix in the order in which the kernels read it: panels of rows, the last one padded with zeros. kernels.h
// describes a quantised panel. A float panel is four strips of 16 rows, each stored as [input][row].
class PackedMatrix {
 public:
  static constexpr int kFloatPanelRows = 4 * contract::kLanes;

  PackedMatrix(const gguf::TensorInfo& tensor, const Kernels& kernels);

  gguf::TensorType type() const { return type_; }
  int inputs() const { return inputs_; }
  int outputs() const { return outputs_; }
  int panel_rows() const { return panel_rows_; }
  int panels() const { return ceil_div(outputs_, panel_rows_); }
  size_t panel_bytes() const { return panel_rows_ * row_bytes_; }
  size_t bytes() const { return panels() * panel_bytes() + kPlanes * kPlaneStagger; }

  const std::byte* float_panel(int index) const { return data_ + index * panel_bytes(); }
  Panel quantized_panel(int index) const {
    return {data_ + index * panel_plane_bytes_, plane_stride(),
            reinterpret_cast<const uint16_t*>(data_ + kPlanes * plane_stride()) +
                size_t{1} * index * blocks() * panel_rows_};
  }
  int blocks() const { return inputs_ / contract::kBlock; }

  // Gives the matrix `bytes()` of memory, aligned to 64 bytes, which it does not own.
  void place_at(std::byte* data) { data_ = data; }
  // Fills a panel from its rows as the file stores them, `panel_bytes()` with the padding.
  void pack(int index, const std::byte* rows);
  // Decodes one row, for a table that serves as embedding and as output matrix.
  void unpack_row(int row, float* out) const;

 private:
  // Planes whose size is a power of two would otherwise compete for the same cache sets.
  static constexpr size_t kPlaneStagger = 17 * 64;

  size_t plane_stride() const { return panels() * panel_plane_bytes_ + kPlaneStagger; }
  template <class Copy>
  void for_each_piece(int panel, int first_row, int rows, Copy copy) const;

  gguf::TensorType type_;
  int inputs_;
  int outputs_;
  int panel_rows_;
  size_t row_bytes_;
  size_t panel_plane_bytes_;  // a quantised panel's share of one plane of values
  std::byte* data_ = nullptr;
};

// Null for a float type.
const QuantizedKernels* quantized_kernels(const Kernels& kernels, gguf::TensorType type);

}  // namespace hunch::cpu
