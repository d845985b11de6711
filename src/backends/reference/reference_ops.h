#pragma once

#include <optional>
#include <span>
#include <vector>

#include "graph/ops.h"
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

// One position's keys or values for all heads, rounded to the cache's type.
struct CachedHeads {
  Row numbers;
  Row scales;  // for each number, that of its block; empty with F16, and otherwise the numbers are levels
  bool is_rotated = false;
};

struct CacheEntry {
  CachedHeads keys;
  CachedHeads values;
};

// Of each run of this width. The gain repeats along the row.
Row rms_norm(const Row& x, const Row& gain, int width, float epsilon);
Row layer_norm(Row x, const Row& gain, const Row& bias, float epsilon);
Row linear(const Row& x, const Matrix& weight);
// Each gate serves an equal run of the values.
Row gated(Activation activation, const Row& gates, Row values);
Row soft_cap(Row x, float limit);
CachedHeads cached(Row heads, int head_width, CacheType type);
// What a row cache gives back: always numbers of half precision. Asked for Q4_0, it keeps Q8_0.
Row cached_row(const Row& x, CacheType type);
float block_score(const Row& queries, const Row& weights, const Row& key);

// One query head over `entries`, which are in order of position. Its key head starts at channel `offset`. Entries
// before position `first` weigh nothing, and the others keep their places in the sums.
Row attend(std::span<const float> query, float scale, std::span<const CacheEntry* const> entries, int offset,
           int first = 0, std::optional<float> sink = {});

// What a recurrent layer holds after a position. Empty before the first.
struct Memory {
  std::vector<Row> inputs;  // the latest last
  Row state;                // [head][key channel][value channel]

  void remember(const Row& input, int taps);
};

// Both take in one position, and return the heads' outputs.
Row scan(const op::Scan& scan, const Row& channels, const Row& steps, Memory& memory);
Row delta_net(const op::DeltaNet& net, const Row& channels, const Row& decays, const Row& strengths, Memory& memory);

}  // namespace hunch::reference
