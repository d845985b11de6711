#pragma once

#include <span>
#include <vector>

#include "gguf/reader.h"
#include "hunch/types.h"

// The definition of each op on one row, in plain scalar loops. The order of the float operations here is the numerical
// contract: every other back end within it gives the same bits.
namespace hunch::reference {

using Row = std::vector<float>;

// A matrix as its file stores it.
struct Matrix {
  gguf::Tensor info;
  std::vector<std::byte> bytes;

  const std::byte* stored_row(int index) const { return bytes.data() + index * info.row_bytes(); }
  Row row(int index) const;
};

// One position's keys and values for all heads, rounded to the cache's type.
struct CacheEntry {
  Row keys;
  Row values;
};

// Of each run of the gain's width.
Row rms_norm(const Row& x, const Row& gain, float epsilon);
Row linear(const Row& x, const Matrix& weight);
Row silu_gate(const Row& gate, const Row& up);
// Keys or values, rounded to the cache's type.
Row cached(Row heads, int head_width, CacheType type);

// One query head over `entries`, which are in order of position. Its key head starts at channel `offset`. Entries
// before position `first` weigh nothing, and the others keep their places in the sums.
Row attend(std::span<const float> query, std::span<const CacheEntry* const> entries, int offset, int first = 0);

}  // namespace hunch::reference
