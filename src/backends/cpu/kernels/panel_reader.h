#pragma once

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/unroll.h"

namespace hunch::cpu {

// Walks a tile's panel block by block. `V`, the instruction set's vector, keeps each one's copy of this code apart.
template <int kGroups, int kPanelRows, class V>
class PanelReader {
 public:
  HUNCH_INLINE explicit PanelReader(const Tile& tile)
      : values_(tile.panel.values),
        scales_(tile.panel.scales),
        plane_stride_(tile.panel.plane_stride),
        values_ahead_(values_ + tile.prefetch_block * kPlaneBytes),
        scales_ahead_(scales_ + tile.prefetch_block * kPanelRows),
        pace_(tile.prefetch_pace) {}

  HUNCH_INLINE const uint16_t* scales() const { return scales_; }
  HUNCH_INLINE const std::byte* group(int index) const {
    return values_ + index % kPlanes * plane_stride_ + index / kPlanes * kPanelGroupBytes;
  }

  // Call once for each group, among the arithmetic: requests that come in a burst stall the core, and cost a fifth of
  // the bandwidth at 5 tokens on Zen 3. At a slow pace several requests name one line, which is cheaper than a branch.
  HUNCH_INLINE void prefetch(int index) const {
    HUNCH_UNROLL
    for (int line = 0; line < kGroupLines; ++line) {
      __builtin_prefetch(values_ahead_ + index % kPlanes * plane_stride_ +
                         (index / kPlanes * kGroupLines + line) * pace_);
    }
  }

  HUNCH_INLINE void next_block() {
    __builtin_prefetch(scales_ahead_);
    values_ += kPlaneBytes;
    scales_ += kPanelRows;
    values_ahead_ += kPlaneBytes / kFullPace * pace_;
    scales_ahead_ += (kPanelRows * pace_ + kFullPace - 1) / kFullPace;
  }

 private:
  static constexpr int kPanelGroupBytes = kPanelRows * kGroupBytes;
  static constexpr int kGroupLines = kPanelGroupBytes / 64;
  static constexpr int kPlaneBytes = kGroups / kPlanes * kPanelGroupBytes;  // of one block

  const std::byte* values_;
  const uint16_t* scales_;
  size_t plane_stride_;
  const std::byte* values_ahead_;
  const uint16_t* scales_ahead_;
  size_t pace_;
};

}  // namespace hunch::cpu
