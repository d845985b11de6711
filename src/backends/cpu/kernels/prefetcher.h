#pragma once

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/unroll.h"

namespace hunch::cpu {

// Requests a tile's share of the coming weights, a little with each block. The count of requests is fixed, to keep
// branches out of the loop; when the share is small, several name the same line. `V` keeps instruction sets apart.
template <int kBlockBytes, class V>
class Prefetcher {
 public:
  HUNCH_INLINE explicit Prefetcher(const Tile& tile)
      : next_(tile.prefetch), step_(tile.prefetch_step), gap_(tile.prefetch_step / kLines) {}

  HUNCH_INLINE void advance() {
    const std::byte* line = next_;
    HUNCH_UNROLL
    for (int i = 0; i < kLines; ++i, line += gap_) __builtin_prefetch(line, 0, 3);
    next_ += step_;
  }

 private:
  static constexpr int kLines = (kBlockBytes + 63) / 64;

  const std::byte* next_;
  ptrdiff_t step_;
  ptrdiff_t gap_;
};

}  // namespace hunch::cpu
