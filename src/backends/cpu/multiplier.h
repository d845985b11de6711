#pragma once

#include <algorithm>

#include "backends/cpu/packed_matrix.h"

namespace hunch::cpu {

// Multiplies a given number of rows by panels of matrices that have one type and one number of inputs. The rows are
// staged first, in the form that the kernel reads. Cheap to make, and safe to use from several threads.
class Multiplier {
 public:
  Multiplier() = default;
  Multiplier(const Kernels& kernels, const PackedMatrix& like, int rows);

  // Makes a float matrix's panels a quarter as wide, for more threads to share.
  void narrow() { panel_rows_ = kernel_ == nullptr ? contract::kLanes : panel_rows_; }
  int panel_rows() const { return panel_rows_; }
  size_t staged_row_bytes() const { return staged_row_bytes_; }
  void stage(const float* x, int row, std::byte* staged) const;
  // The same from a row that has been staged alone.
  void restage(const std::byte* alone, int row, std::byte* staged) const;

  // Writes [row][panel rows] to `out`, which is aligned to 64 bytes.
  void multiply(const PackedMatrix& matrix, int panel, const std::byte* staged, float* out) const;

 private:
  // Each tile takes a group of rows, and the groups are near-equal.
  int group_start(int group) const { return group * shortest_ + std::max(group - short_groups_, 0); }
  struct Place {
    size_t offset;
    size_t stride;
  };
  Place place_of(int row) const;
  // Multiplies a group by the tile's weights, which start at this block of the inputs.
  void run_tile(Tile& tile, int group, int first_block, const std::byte* staged, float* out) const;
  void multiply_quantized(const Panel& panel, const std::byte* staged, float* out) const;
  void multiply_grid(const PackedMatrix& matrix, int panel, const std::byte* staged, float* out) const;
  void multiply_floats(const PackedMatrix& matrix, int panel, const std::byte* staged, float* out) const;

  const Kernels* kernels_ = nullptr;
  const QuantizedKernel* kernel_ = nullptr;  // null for floats
  int rows_ = 0;
  int panel_rows_ = 0;
  int blocks_ = 0;
  size_t staged_row_bytes_ = 0;
  int prefetch_blocks_ = 0;
  int groups_ = 0;
  int shortest_ = 0;
  int short_groups_ = 0;  // the rest have one row more
};

}  // namespace hunch::cpu
