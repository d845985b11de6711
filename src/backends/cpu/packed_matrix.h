#pragma once

#include <cstddef>
#include <optional>

#include "backends/cpu/grid_packing.h"
#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/panel_packing.h"
#include "base/arithmetic.h"
#include "gguf/reader.h"

namespace hunch::cpu {

// A weight matrix as panels of rows, the last one padded with zeros. kernels.h describes a quantised panel. A float
// panel is four strips of 16 rows, each stored as [input][row].
class PackedMatrix {
 public:
  static constexpr int kFloatPanelRows = 4 * contract::kLanes;

  PackedMatrix(const gguf::Tensor& tensor, const Kernels& kernels);

  const gguf::Format& format() const { return format_; }
  gguf::TensorType type() const { return format_.type; }
  float factor() const { return factor_; }
  int inputs() const { return inputs_; }
  int outputs() const { return outputs_; }
  int panel_rows() const { return panel_rows_; }
  int panels() const { return ceil_div(outputs_, panel_rows_); }
  size_t panel_bytes() const { return panel_rows_ * format_.row_bytes(inputs_); }  // in the file
  size_t bytes() const;

  // From the start of a strip on.
  const std::byte* float_rows(int first) const { return data_ + first * format_.row_bytes(inputs_); }
  Panel quantized_panel(int index) const;
  // A grid type's panel, from a super-block's first block on.
  const std::byte* grid_panel(int index, int block) const;

  // Gives the matrix `bytes()` of memory, aligned to 64 bytes, which it does not own.
  void place_at(std::byte* data) { data_ = data; }
  // Fills a panel from its rows as the file stores them, `panel_bytes()` with the padding.
  void pack(int index, const std::byte* rows);
  // Decodes one row, for a table that serves as embedding and as output matrix.
  void unpack_row(int row, float* out) const;

 private:
  template <class Copy>
  void for_each_float(int row, Copy copy) const;

  const gguf::Format& format_;
  float factor_;
  int inputs_;
  int outputs_;
  int panel_rows_;
  std::optional<PanelLayout> layout_;  // a quantised type has one of these two
  std::optional<GridLayout> grid_layout_;
  std::byte* data_ = nullptr;
};

}  // namespace hunch::cpu
