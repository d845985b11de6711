#include "backends/cpu/panel_packing.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cassert>
#include <cstring>
#include <utility>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/unroll.h"
#include "base/half.h"

namespace hunch::cpu {
namespace {

using gguf::Codes;
using gguf::Scales;

constexpr int kSuperBlocks = gguf::kSuperBlock / gguf::kQuantBlock;

// Four rows' bytes of a group are neighbours, so they are packed as one vector, which every processor has.
constexpr int kRowsAtOnce = 4;
using Words = uint32_t __attribute__((vector_size(kRowsAtOnce * sizeof(uint32_t))));

HUNCH_INLINE void transpose(Words* w) {
  const auto low = [](Words a, Words b) { return Words{a[0], b[0], a[1], b[1]}; };
  const auto high = [](Words a, Words b) { return Words{a[2], b[2], a[3], b[3]}; };
  const Words a = low(w[0], w[2]), b = low(w[1], w[3]), c = high(w[0], w[2]), d = high(w[1], w[3]);
  w[0] = low(a, b);
  w[1] = high(a, b);
  w[2] = low(c, d);
  w[3] = high(c, d);
}

// One row of one block of a panel.
template <int kCodingIndex>
class Place {
 public:
  static constexpr gguf::Coding kCoding = gguf::kCodings[kCodingIndex];
  static constexpr PanelShape kShape = panel_shape(kCoding);
  static constexpr int kNumbers = kCoding.has_minimums ? 2 : 1;
  static constexpr int kRuns = gguf::kQuantBlock / kCoding.run;

  // For each row, up to the start of a block's own scales.
  static size_t scale_bytes(int blocks, int super_blocks) {
    return size_t{kNumbers} * (blocks * kRuns * kShape.run_scale_bytes + super_blocks * kShape.super_scale_bytes);
  }

  Place(const Panel& panel, size_t rows, int row, int block) : panel_(panel), rows_(rows), row_(row), block_(block) {}

  // For this row and the next three, whose codes are `stride` apart.
  HUNCH_INLINE void write_codes(const Codes* codes, int stride) const {
    std::array<Words, kSteps> steps;
    HUNCH_UNROLL
    for (int first = 0; first < kSteps; first += kRowsAtOnce) {
      HUNCH_UNROLL
      for (int row = 0; row < kRowsAtOnce; ++row)
        std::memcpy(&steps[first + row], codes[row * stride].codes + first * kGroupBytes, sizeof(Words));
      transpose(&steps[first]);
    }
    std::array<Words, kCoding.bits> groups{};
    for_each_piece([&](int step, Piece piece) {
      const Words bits = steps[step] & piece.mask;
      groups[piece.group] |= piece.shift < 0 ? bits >> -piece.shift : bits << piece.shift;
    });
    HUNCH_UNROLL
    for (int group = 0; group < kCoding.bits; ++group) std::memcpy(group_at(group), &groups[group], sizeof(Words));
  }

  HUNCH_INLINE void write_scales(const Codes& codes) const {
    HUNCH_UNROLL
    for (int which = 0; which < kNumbers; ++which) {
      const uint16_t main = which == 0 ? codes.scale : codes.minimum;
      if (kCoding.scales == Scales::bytes && block_ % kSuperBlocks == 0) *super_number(which) = main;
      HUNCH_UNROLL
      for (int run = 0; run < kRuns; ++run) {
        const float sub = (which == 0 ? codes.sub_scales : codes.sub_minimums)[run];
        if constexpr (kCoding.scales == Scales::f16)  // NVFP4's products fit exactly
          *run_number<uint16_t>(run, which) = kRuns == 1 ? main : float_to_f16(f16_to_float(main) * sub);
        if constexpr (kCoding.scales == Scales::exponent) *run_number<uint8_t>(run, which) = main;
        if constexpr (kCoding.scales == Scales::bytes) *run_number<int8_t>(run, which) = static_cast<int8_t>(sub);
      }
    }
  }

  Codes read() const {
    Codes codes{};
    std::array<uint32_t, kSteps> steps{};
    for_each_piece([&](int step, Piece piece) {
      steps[step] |= std::rotr(*reinterpret_cast<const uint32_t*>(group_at(piece.group)), piece.shift) & piece.mask;
    });
    std::memcpy(codes.codes, steps.data(), sizeof steps);

    for (int which = 0; which < kNumbers; ++which) {
      (which == 0 ? codes.scale : codes.minimum) = kCoding.scales == Scales::bytes ? *super_number(which)
                                                   : kCoding.scales == Scales::f16 ? *run_number<uint16_t>(0, which)
                                                                                   : *run_number<uint8_t>(0, which);
      for (int run = 0; run < kRuns && kCoding.scales == Scales::bytes; ++run)
        (which == 0 ? codes.sub_scales : codes.sub_minimums)[run] = *run_number<int8_t>(run, which);
    }
    if constexpr (kCoding.scales == Scales::f16 && kRuns > 1) {
      codes.scale = float_to_f16(1);
      for (int run = 0; run < kRuns; ++run) codes.sub_scales[run] = f16_to_float(*run_number<uint16_t>(run, 0));
    }
    return codes;
  }

 private:
  template <class Visitor>
  static HUNCH_INLINE void for_each_piece(Visitor visit) {
    HUNCH_UNROLL
    for (int step = 0; step < kSteps; ++step) {
      HUNCH_UNROLL
      for (const Piece& piece : kShape.pieces[step]) visit(step, piece);
    }
  }

  std::byte* group_at(int group) const {
    const size_t index = block_ * (kCoding.bits / kShape.planes) + group / kShape.planes;
    return panel_.codes + group % kShape.planes * panel_.plane_stride + (index * rows_ + row_) * kGroupBytes;
  }

  template <class T>
  T* number(size_t bytes_before, int index) const {
    return reinterpret_cast<T*>(panel_.scales + bytes_before * rows_) + index * rows_ + row_;
  }
  uint16_t* super_number(int which) const {
    return number<uint16_t>(block_ / kSuperBlocks * scale_bytes(kSuperBlocks, 1), which);
  }
  template <class T>
  T* run_number(int run, int which) const {
    return number<T>(scale_bytes(block_, block_ / kSuperBlocks + 1), run * kNumbers + which);
  }

  Panel panel_;
  size_t rows_;
  int row_;
  int block_;
};

// A super-block of all rows at a time, so that what is written stays in L1.
template <int kCodingIndex>
void pack_panel(const gguf::Format& format, const std::byte* rows, int row_count, int blocks, Panel panel) {
  const size_t row_bytes = format.row_bytes(size_t{1} * blocks * gguf::kQuantBlock);
  assert(row_count % kRowsAtOnce == 0);
  std::array<Codes, kRowsAtOnce * kSuperBlocks> codes;
  for (int first = 0; first < blocks; first += kSuperBlocks, rows += format.row_bytes(gguf::kSuperBlock)) {
    const int count = std::min(kSuperBlocks, blocks - first);
    for (int row = 0; row < row_count; row += kRowsAtOnce) {
      for (int next = 0; next < kRowsAtOnce; ++next)
        format.split(rows + (row + next) * row_bytes, std::span(codes).subspan(next * kSuperBlocks, count));
      for (int i = 0; i < count; ++i) {
        Place<kCodingIndex>(panel, row_count, row, first + i).write_codes(&codes[i], kSuperBlocks);
        HUNCH_UNROLL
        for (int next = 0; next < kRowsAtOnce; ++next)
          Place<kCodingIndex>(panel, row_count, row + next, first + i).write_scales(codes[next * kSuperBlocks + i]);
      }
    }
  }
}

template <int kCodingIndex>
Codes read_codes(const Panel& panel, int rows, int row, int block) {
  return Place<kCodingIndex>(panel, rows, row, block).read();
}

struct Packer {
  int planes;
  size_t (*scale_bytes)(int blocks, int super_blocks);
  decltype(&pack_panel<0>) pack;
  decltype(&read_codes<0>) read;
};

const Packer& packer_of(const gguf::Format& format) {
  static constexpr auto kPackers = []<int... kIndex>(std::integer_sequence<int, kIndex...> /*codings*/) {
    return std::array{
        Packer{Place<kIndex>::kShape.planes, Place<kIndex>::scale_bytes, pack_panel<kIndex>, read_codes<kIndex>}...};
  }
  (std::make_integer_sequence<int, static_cast<int>(gguf::CodingId::grid)>());  // the last one has GridLayout
  return kPackers[format.coding_index()];
}

// Planes whose size is a power of two would otherwise compete for the same cache sets.
constexpr size_t kPlaneStagger = 17 * 64;

}  // namespace

PanelLayout::PanelLayout(const gguf::Format& format, int inputs, int panel_rows, int panels)
    : format_(format),
      blocks_(inputs / gguf::kQuantBlock),
      panel_rows_(panel_rows),
      panels_(panels),
      planes_(packer_of(format).planes),
      code_bytes_(format.coding().bits / planes_ * blocks_ * panel_rows * kGroupBytes),
      scale_bytes_(packer_of(format).scale_bytes(blocks_, blocks_ / kSuperBlocks) * panel_rows),
      plane_stride_(panels_ * code_bytes_ + kPlaneStagger) {}

void PanelLayout::pack(const std::byte* rows, const Panel& panel) const {
  packer_of(format_).pack(format_, rows, panel_rows_, blocks_, panel);
}

void PanelLayout::decode_row(const Panel& panel, int row, float* out) const {
  for (int block = 0; block < blocks_; ++block)
    gguf::decode_codes(format_.coding(), packer_of(format_).read(panel, panel_rows_, row, block),
                       out + block * gguf::kQuantBlock);
}

}  // namespace hunch::cpu
