#pragma once

#include <cstddef>

#include "backends/cpu/kernels/kernels.h"
#include "gguf/tensor_type.h"

namespace hunch::cpu {

// Moves the weights of a grid type between a file's rows and the panels that GridFields describes.
class GridLayout {
 public:
  GridLayout(const gguf::Format& format, int inputs, int panel_rows);

  size_t panel_bytes() const { return offset_of(blocks_); }
  // Where the super-block that starts with this block lies in its panel.
  size_t offset_of(int block) const;

  // `rows` has all of the panel's rows, as the file stores them.
  void pack(const std::byte* rows, std::byte* panel) const;
  void decode_row(const std::byte* panel, int row, float* out) const;

 private:
  const gguf::Format& format_;
  int blocks_;
  int panel_rows_;
};

}  // namespace hunch::cpu
