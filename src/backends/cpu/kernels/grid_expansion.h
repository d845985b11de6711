#pragma once

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/unroll.h"

namespace hunch::cpu {

// Turns a part of a grid type's panel into the grid coding, with a row in every lane.
template <class M, int kGridIndex>
class GridExpander {
 public:
  static void expand(const Expansion& job) {
    const GridExpander expander(*job.grid);
    const std::byte* from = job.packed;
    std::byte* codes = job.codes;
    auto* scales = reinterpret_cast<Floats*>(job.scales);
    for (int left = job.blocks; left > 0; left -= kSuperBlocks) {
      const std::byte* super_scales = from;
      from += 2 * kRows;
      // Far ahead of their use, since a load of one lane stalls until the vector's store is done.
      Indices indices[kSuperBlocks];
      for (int block = 0; kShape.high_bits > 0 && block < kSuperBlocks; ++block)
        join_indices(from + block * kFields.bytes * kRows, indices[block]);
      for (int block = 0; block < kSuperBlocks; ++block) {
        HUNCH_UNROLL
        for (int line = 0; line < kFields.bytes * kRows; line += 64) __builtin_prefetch(from + Prefetch{}.bytes + line);
        for (int strip = 0; strip < M::kStrips; ++strip) {
          const Floats unit = M::load_f16(super_scales + 2 * kLanes * strip) * expander.unit_;
          expander.expand_strip(from, indices[block], strip, unit, reinterpret_cast<Words*>(codes) + strip,
                                scales + strip);
        }
        from += kFields.bytes * kRows;
        codes += kSteps / kPlanes * kRows * kGroupBytes;
        scales += 2 * M::kStrips;
      }
    }
  }

 private:
  using Words = typename M::Words;
  using Ints = typename M::Ints;
  using Floats = typename M::Floats;

  static constexpr gguf::GridShape kShape = gguf::kGridShapes[kGridIndex];
  static constexpr GridFields kFields = grid_fields(kShape);
  static constexpr int kLanes = sizeof(Words) / kGroupBytes;
  static constexpr int kRows = M::kStrips * kLanes;
  static constexpr int kPlanes = panel_shape(gguf::kGridCoding).planes;
  static constexpr size_t kPlaneVectors = expansion_plane_stride(kRows) / sizeof(Words);
  static constexpr int kSuperBlocks = gguf::kSuperBlock / contract::kBlock;

  using Indices = uint32_t[kShape.points][kRows];

  // The copies tell the compiler that no store changes these.
  HUNCH_INLINE explicit GridExpander(const gguf::Grid& grid) : points_(grid.points), unit_(grid.unit) {
    __builtin_memcpy(codes_, grid.codes, sizeof codes_);
  }

  static HUNCH_INLINE Words load_bytes(const std::byte* from) {
    return reinterpret_cast<Words>(M::load_i8(from)) & 255;
  }

  static HUNCH_INLINE Words load_rest(const std::byte* block, int strip) {
    Words rest{};
    HUNCH_UNROLL
    for (int byte = kFields.rest; byte < kFields.bytes; ++byte)
      rest |= load_bytes(block + byte * kRows + strip * kLanes) << 8 * (byte - kFields.rest);
    return rest;
  }

  static HUNCH_INLINE void join_indices(const std::byte* block, Indices& out) {
    for (int strip = 0; strip < M::kStrips; ++strip) {
      const Words rest = load_rest(block, strip);
      HUNCH_UNROLL
      for (int point = 0; point < kShape.points; ++point) {
        const int shift = point * kShape.high_bits - 8;
        const Words high = (shift < 0 ? rest << -shift : rest >> shift) & ((1U << kShape.high_bits) - 1) << 8;
        const Words joined = load_bytes(block + point * kRows + strip * kLanes) | high;
        __builtin_memcpy(&out[point][strip * kLanes], &joined, sizeof joined);
      }
    }
  }

  HUNCH_INLINE void expand_strip(const std::byte* block, const Indices& indices, int strip, Floats unit, Words* codes,
                                 Floats* scales) const {
    using enum gguf::Signs;
    const auto ranks_of = [&](int point) {
      if constexpr (kShape.high_bits > 0) return M::gather(points_, &indices[point][strip * kLanes]);
      return M::gather(points_, reinterpret_cast<const uint8_t*>(block) + point * kRows + strip * kLanes);
    };
    const Words rest = load_rest(block, strip);
    Words signs{};
    if constexpr (kFields.rest > kShape.points)
      __builtin_memcpy(&signs, block + kShape.points * kRows + strip * sizeof signs, sizeof signs);

    Words sub_scales = rest >> kFields.scales_bit;
    if constexpr (kShape.signs == even) {
      Words parity = signs ^ signs >> 16;
      parity ^= parity >> 8;
      parity = (parity ^ parity >> 4) & 15;
      signs ^= parity;
      sub_scales = sub_scales << 4 | parity;
    }
    HUNCH_UNROLL
    for (int run = 0; run < 2; ++run) {
      const Words number = sub_scales >> run % kShape.scales * kShape.scale_bits & ((1U << kShape.scale_bits) - 1);
      scales[run * M::kStrips] = __builtin_convertvector(reinterpret_cast<Ints>(number + number + 1), Floats) * unit;
    }

    HUNCH_UNROLL
    for (int eighth = 0; eighth < 4; ++eighth) {
      const int point = eighth * kShape.points / 4;
      Words nibbles = ranks_of(point);
      if constexpr (kShape.points == 8) nibbles |= ranks_of(point + 1) << 4;
      const int sign_bit = kFields.signs_bit + (kShape.signs == per_eight ? eighth : 0);
      const Words own_signs = kFields.rest > kShape.points
                                  ? signs << (3 - eighth)
                                  : reinterpret_cast<Words>(reinterpret_cast<Ints>(rest << (31 - sign_bit)) >> 31);
      nibbles |= own_signs & 0x88888888;
      HUNCH_UNROLL
      for (int half = 0; half < 2; ++half) {
        const int step = 2 * eighth + half;
        codes[step % kPlanes * kPlaneVectors + step / kPlanes * M::kStrips] =
            M::look_up(codes_, nibbles >> 4 * half & 0x0f0f0f0f);
      }
    }
  }

  const uint32_t* points_;
  float unit_;
  uint8_t codes_[16];
};

// `gather` for an instruction set that has no better way.
template <class M, class Index>
HUNCH_INLINE typename M::Words gather_by_lanes(const uint32_t* table, const Index* indices) {
  typename M::Words words{};
  HUNCH_UNROLL
  for (size_t lane = 0; lane < sizeof words / sizeof *table; ++lane) words[lane] = table[indices[lane]];
  return words;
}

}  // namespace hunch::cpu
