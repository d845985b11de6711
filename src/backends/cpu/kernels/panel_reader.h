#pragma once

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/unroll.h"

namespace hunch::cpu {

// Walks a tile's panel block by block, and unpacks it: 32 inputs of M::kStrips strips, each with a row in every lane.
// `M` is an instruction set; avx2/machine.h shows what it provides.
template <class M, int kCodingIndex>
class PanelReader {
 public:
  using Words = typename M::Words;
  using Floats = typename M::Floats;

  static constexpr gguf::Coding kCoding = gguf::kCodings[kCodingIndex];
  static constexpr int kRuns = contract::kBlock / kCoding.run;
  static constexpr int kRunSteps = kSteps / kRuns;
  static constexpr int kLanes = sizeof(Words) / kGroupBytes;
  static constexpr int kRows = M::kStrips * kLanes;
  static constexpr InputFormat kInput =
      M::adapt({kCoding.run, kCoding.offset, kCoding.peak > contract::kMaxUnpairedWeight}, kCoding);
  static constexpr int kInputBytes = sizeof(InputBlock) + (kInput.halves_pairs ? contract::kBlock : 0);

  static constexpr Prefetch kPrefetch = [] {
    if constexpr (requires { M::kPrefetch; }) return M::kPrefetch;
    return Prefetch{};
  }();

  struct RunScales {
    Floats scales[M::kStrips];
    Floats minimums[M::kStrips];
  };

  static HUNCH_INLINE const InputBlock& input(const std::byte* inputs, int token) {
    return *reinterpret_cast<const InputBlock*>(inputs + token * kInputBytes);
  }

  HUNCH_INLINE explicit PanelReader(const Tile& tile)
      : codes_(tile.codes),
        plane_stride_(tile.plane_stride),
        scales_(tile.scales),
        codes_ahead_(codes_ + tile.prefetch_block * kPlaneBytes),
        scales_ahead_(scales_ + tile.prefetch_block * kScaleBytes),
        pace_(tile.prefetch_pace) {}

  // For 4 inputs of each row: unsigned numbers, or levels if M::kIsSigned.
  HUNCH_INLINE Words weights(int step, int strip) const {
    Words codes{};
    HUNCH_UNROLL
    for (const Piece& piece : kShape.pieces[step]) {
      const std::byte* group =
          codes_ + piece.group % kShape.planes * plane_stride_ + piece.group / kShape.planes * kPanelGroupBytes;
      const Words words = reinterpret_cast<const Words*>(group)[strip];
      codes |= (piece.shift >= 0 ? words >> piece.shift : words << -piece.shift) & piece.mask;
    }
    if constexpr (kCoding.table != gguf::Table::none)
      codes = M::look_up(gguf::kTables[static_cast<int>(kCoding.table)], codes);
    if constexpr (M::kIsSigned) codes = M::less(codes, kCoding.offset);
    return codes;
  }

  // Call once for each run, in order.
  HUNCH_INLINE RunScales scales(int run) {
    constexpr bool kHasSuperBlocks = kShape.super_scale_bytes > 0;
    if (kHasSuperBlocks && run == 0 && block_ % kSuperBlocks == 0) super_ = read_scales<gguf::Scales::f16>();
    RunScales own = read_scales<kCoding.scales>();
    HUNCH_UNROLL
    for (int strip = 0; strip < M::kStrips; ++strip) {
      if constexpr (kHasSuperBlocks) own.scales[strip] *= super_.scales[strip];
      if constexpr (kHasSuperBlocks && kCoding.has_minimums) own.minimums[strip] *= super_.minimums[strip];
    }
    return own;
  }

  // Call once for each step, among the arithmetic: requests that come in a burst stall the core, and cost a fifth of
  // the bandwidth at 5 tokens on Zen 3. At a slow pace several requests name one line, which is cheaper than a branch.
  HUNCH_INLINE void prefetch(int step) const {
    constexpr int kLines = kPanelGroupBytes / 64;
    const int group = step * kCoding.bits / kSteps;
    HUNCH_UNROLL
    for (int line = 0; line < kLines; ++line) {
      if (group < (step + 1) * kCoding.bits / kSteps)
        __builtin_prefetch(
            codes_ahead_ + group % kShape.planes * plane_stride_ + (group / kShape.planes * kLines + line) * pace_, 0,
            kPrefetch.locality);
    }
  }

  HUNCH_INLINE void next_block() {
    HUNCH_UNROLL
    for (int line = 0; line < kScaleBytes; line += 64) __builtin_prefetch(scales_ahead_ + line, 0, kPrefetch.locality);
    ++block_;
    codes_ += kPlaneBytes;
    codes_ahead_ += kPlaneBytes / kFullPace * pace_;
    scales_ahead_ += (kScaleBytes * pace_ + kFullPace - 1) / kFullPace;
  }

 private:
  static constexpr PanelShape kShape = panel_shape(kCoding);
  static constexpr int kSuperBlocks = gguf::kSuperBlock / contract::kBlock;
  static constexpr int kPanelGroupBytes = kRows * kGroupBytes;
  // Of one block, the second on average:
  static constexpr int kPlaneBytes = kCoding.bits / kShape.planes * kPanelGroupBytes;
  static constexpr int kScaleBytes = (kCoding.has_minimums ? 2 : 1) * (kRows * kRuns * kShape.run_scale_bytes +
                                                                       kRows * kShape.super_scale_bytes / kSuperBlocks);

  template <gguf::Scales kType>
  HUNCH_INLINE RunScales read_scales() {
    RunScales read{};
    HUNCH_UNROLL
    for (Floats& strip : read.scales) strip = read_strip<kType>();
    if constexpr (kCoding.has_minimums) {
      HUNCH_UNROLL
      for (Floats& strip : read.minimums) strip = read_strip<kType>();
    }
    return read;
  }

  template <gguf::Scales kType>
  HUNCH_INLINE Floats read_strip() {
    using enum gguf::Scales;
    const std::byte* from = scales_;
    scales_ += kLanes * (kType == floats ? 4 : kType == f16 ? 2 : 1);
    if constexpr (kType == floats) return *reinterpret_cast<const Floats*>(from);
    if constexpr (kType == f16) return M::load_f16(from);
    if constexpr (kType == bytes) return __builtin_convertvector(M::load_i8(from), Floats);
    const auto bits = (M::load_i8(from) & 255) << 23;
    return reinterpret_cast<Floats>(bits | ((bits == 0) & 1 << 22)) * 0.5f;
  }

  const std::byte* codes_;
  size_t plane_stride_;
  const std::byte* scales_;
  const std::byte* codes_ahead_;
  const std::byte* scales_ahead_;
  size_t pace_;
  unsigned block_ = 0;
  RunScales super_{};
};

}  // namespace hunch::cpu
