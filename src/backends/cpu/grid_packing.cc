#include "backends/cpu/grid_packing.h"

#include <array>
#include <cstring>
#include <utility>

#include "gguf/types/bits.h"

namespace hunch::cpu {
namespace {

using gguf::GridBlock;
using gguf::Signs;

constexpr int kBlocksASuperBlock = gguf::kSuperBlock / gguf::kQuantBlock;

// Where GridFields puts the sign of a block's weight.
constexpr int sign_place(int weight) { return weight % 4 * 8 + weight / 4 % 2 * 4 + weight / 8; }

// The signs of the first 8 weights, in their places.
constexpr auto kPlacedSigns = [] {
  std::array<uint32_t, 256> placed{};
  for (unsigned signs = 0; signs < placed.size(); ++signs) {
    for (int weight = 0; weight < 8; ++weight) placed[signs] |= (signs >> weight & 1) << sign_place(weight);
  }
  return placed;
}();

template <int kGridIndex>
struct GridPacker {
  static constexpr gguf::GridShape kShape = gguf::kGridShapes[kGridIndex];
  static constexpr GridFields kFields = grid_fields(kShape);
  static constexpr bool kHasSignWord = kFields.rest > kShape.points;

  static void write(const GridBlock& part, uint8_t* block, size_t rows, size_t row) {
    uint32_t rest = 0, signs = 0;
    uint32_t scales = part.sub_scales[0] | (kShape.scales == 2 ? part.sub_scales[1] << kShape.scale_bits : 0);
    for (int point = 0; point < kShape.points; ++point) {
      block[point * rows + row] = part.points[point] & 255;
      rest |= part.points[point] >> 8 << point * kShape.high_bits;
    }
    for (int eighth = 0; eighth < 4; ++eighth) {
      signs |= kPlacedSigns[gguf::field(part.signs, 8, eighth)] << eighth;
      if (kFields.signs_bit + eighth < kFields.scales_bit)
        rest |= gguf::field(part.signs, 1, 8 * eighth) << (kFields.signs_bit + eighth);
    }
    if (kShape.signs == Signs::even) signs ^= std::exchange(scales, scales >> 4) & 15;
    if (kHasSignWord) gguf::write(block + kShape.points * rows + sizeof signs * row, signs);
    rest |= scales << kFields.scales_bit;
    for (int byte = kFields.rest; byte < kFields.bytes; ++byte, rest >>= 8) block[byte * rows + row] = rest & 255;
  }

  static GridBlock read(const uint8_t* block, size_t rows, size_t row) {
    uint32_t rest = 0;
    for (int byte = kFields.bytes - 1; byte >= kFields.rest; --byte) rest = rest << 8 | block[byte * rows + row];
    uint32_t signs = kHasSignWord ? gguf::read<uint32_t>(block + kShape.points * rows + sizeof signs * row) : 0;
    uint32_t scales = rest >> kFields.scales_bit;
    if (kShape.signs == Signs::even) {
      uint32_t parity = 0;
      for (int nibble = 0; nibble < 8; ++nibble) parity ^= gguf::field(signs, 4, nibble);
      signs ^= parity;
      scales = scales << 4 | parity;
    }
    GridBlock part{};
    for (int run = 0; run < 2; ++run)
      part.sub_scales[run] = gguf::field(scales, kShape.scale_bits, run % kShape.scales);
    for (int point = 0; point < kShape.points; ++point)
      part.points[point] = block[point * rows + row] | gguf::field(rest, kShape.high_bits, point) << 8;
    for (int weight = 0; weight < gguf::kQuantBlock; ++weight) {
      const int shared_bit = kFields.signs_bit + (kShape.signs == Signs::per_eight ? weight / 8 : 0);
      part.signs |= ((kHasSignWord ? signs >> sign_place(weight) : rest >> shared_bit) & 1) << weight;
    }
    return part;
  }
};

struct AnyGridPacker {
  int block_bytes;  // for each row
  decltype(&GridPacker<0>::write) write;
  decltype(&GridPacker<0>::read) read;
};

const AnyGridPacker& grid_packer_of(const gguf::Format& format) {
  static constexpr auto kPackers = []<int... kIndex>(std::integer_sequence<int, kIndex...> /*grids*/) {
    return std::array{
        AnyGridPacker{GridPacker<kIndex>::kFields.bytes, GridPacker<kIndex>::write, GridPacker<kIndex>::read}...};
  }
  (std::make_integer_sequence<int, gguf::kGridCount>());
  return kPackers[static_cast<int>(format.grid->id)];
}

}  // namespace

GridLayout::GridLayout(const gguf::Format& format, int inputs, int panel_rows)
    : format_(format), blocks_(inputs / gguf::kQuantBlock), panel_rows_(panel_rows) {}

size_t GridLayout::offset_of(int block) const {
  const size_t row_bytes = sizeof(uint16_t) + size_t{kBlocksASuperBlock} * grid_packer_of(format_).block_bytes;
  return block / kBlocksASuperBlock * row_bytes * panel_rows_;
}

void GridLayout::pack(const std::byte* rows, std::byte* panel) const {
  const AnyGridPacker& packer = grid_packer_of(format_);
  const auto* from = reinterpret_cast<const uint8_t*>(rows);
  std::array<GridBlock, kBlocksASuperBlock> parts{};
  for (int row = 0; row < panel_rows_; ++row) {
    auto* to = reinterpret_cast<uint8_t*>(panel);
    for (int first = 0; first < blocks_; first += kBlocksASuperBlock, from += format_.block_bytes) {
      format_.grid->split_block(from, parts.data());
      gguf::write(to + sizeof(uint16_t) * row, parts[0].scale);
      to += sizeof(uint16_t) * panel_rows_;
      for (const GridBlock& part : parts) {
        packer.write(part, to, panel_rows_, row);
        to += packer.block_bytes * panel_rows_;
      }
    }
  }
}

void GridLayout::decode_row(const std::byte* panel, int row, float* out) const {
  const AnyGridPacker& packer = grid_packer_of(format_);
  const auto* from = reinterpret_cast<const uint8_t*>(panel);
  for (int first = 0; first < blocks_; first += kBlocksASuperBlock) {
    const auto scale = gguf::read<uint16_t>(from + sizeof(uint16_t) * row);
    from += sizeof(uint16_t) * panel_rows_;
    for (int i = 0; i < kBlocksASuperBlock; ++i, from += packer.block_bytes * panel_rows_, out += gguf::kQuantBlock) {
      GridBlock part = packer.read(from, panel_rows_, row);
      part.scale = scale;
      gguf::decode_codes(format_.coding(), gguf::codes_of(*format_.grid, part), out);
    }
  }
}

}  // namespace hunch::cpu
