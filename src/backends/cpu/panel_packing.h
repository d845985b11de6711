#pragma once

#include <cstddef>

#include "gguf/tensor_type.h"

// Moves quantised weights between a file's rows and the panels that kernels/kernels.h describes.
namespace hunch::cpu {

// Where the parts of one panel lie.
struct Panel {
  std::byte* codes;  // in plane 0
  size_t plane_stride;
  std::byte* scales;
};

// The layout of a quantised matrix of `panels` panels.
class PanelLayout {
 public:
  PanelLayout(const gguf::Format& format, int inputs, int panel_rows, int panels);

  size_t bytes() const { return planes_ * plane_stride_ + panels_ * scale_bytes_; }
  Panel panel(std::byte* matrix, int index) const {
    return {matrix + index * code_bytes_, plane_stride_, matrix + planes_ * plane_stride_ + index * scale_bytes_};
  }

  // `rows` has all of the panel's rows, as the file stores them.
  void pack(const std::byte* rows, const Panel& panel) const;
  void decode_row(const Panel& panel, int row, float* out) const;

 private:
  const gguf::Format& format_;
  int blocks_;
  int panel_rows_;
  size_t panels_;
  size_t planes_;
  size_t code_bytes_;  // of a panel in one plane
  size_t scale_bytes_;
  size_t plane_stride_;
};

}  // namespace hunch::cpu
