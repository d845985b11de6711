// Super-blocks of 256 weights in which 8 or 4 weights at a time are a point of a fixed grid.

#include <array>
#include <bit>

#include "gguf/grid.h"
#include "gguf/tensor_type.h"
#include "gguf/types/bits.h"

namespace hunch::gguf {
namespace {

#include "gguf/types/grid_points.inc"

constexpr int kGridParts = kSuperBlock / kQuantBlock;

// From ranks of `bits` each to the form of Grid::points.
template <size_t kPoints>
constexpr std::array<uint32_t, kPoints> as_nibbles(const uint16_t (&points)[kPoints], int bits, int coordinates) {
  std::array<uint32_t, kPoints> grid{};
  for (size_t point = 0; point < kPoints; ++point) {
    for (int i = 0; i < coordinates; ++i)
      grid[point] |= (points[point] >> bits * i & ((1U << bits) - 1)) << (i % 4 * 8 + i / 4 * 4);
  }
  return grid;
}

constexpr auto kIq1Ranks = as_nibbles(kIq1Points, 2, 8);
constexpr auto kIq2XxsRanks = as_nibbles(kIq2XxsPoints, 2, 8);
constexpr auto kIq2XsRanks = as_nibbles(kIq2XsPoints, 2, 8);
constexpr auto kIq2SRanks = as_nibbles(kIq2SPoints, 2, 8);
constexpr auto kIq3XxsRanks = as_nibbles(kIq3XxsPoints, 3, 4);
constexpr auto kIq3SRanks = as_nibbles(kIq3SPoints, 3, 4);

// 7 signs, with the eighth that makes their number even.
uint32_t even_signs(unsigned seven) { return seven | std::popcount(seven) % 2 << 7; }

// From a word with 4 times 7 signs and a scale.
GridBlock signs_and_scale(const uint8_t* block, uint32_t word) {
  const auto sub_scale = static_cast<uint8_t>(field(word, 4, 7));
  GridBlock part{.scale = read<uint16_t>(block), .sub_scales = {sub_scale, sub_scale}};
  for (int i = 0; i < 4; ++i) part.signs |= even_signs(field(word, 7, i)) << 8 * i;
  return part;
}

GridBlock with_scales(uint16_t scale, int first, int second) {
  return {.scale = scale, .sub_scales = {static_cast<uint8_t>(first), static_cast<uint8_t>(second)}};
}

// The scale, 32 bytes of indices, then for each part a word: 4 times 3 more bits of index, its scale, and its shift.
void split_iq1_s(const uint8_t* block, GridBlock* out) {
  for (int part = 0; part < kGridParts; ++part) {
    const auto high = read<uint16_t>(block + 34 + 2 * part);
    out[part] = with_scales(read<uint16_t>(block), field(high, 3, 4), field(high, 3, 4));
    out[part].signs = high >> 15 != 0 ? ~0U : 0;
    for (int i = 0; i < 4; ++i) out[part].points[i] = block[2 + 4 * part + i] | field(high, 3, i) << 8;
  }
}

// 32 bytes of indices, a nibble for each with 3 more bits and the shift, then 4 words with 4 scales of 3 bits each and
// a nibble of the f16 scale.
void split_iq1_m(const uint8_t* block, GridBlock* out) {
  uint16_t scale = 0;
  for (int i = 0; i < 4; ++i) scale |= block[49 + 2 * i] >> 4 << 4 * i;
  for (int part = 0; part < kGridParts; ++part) {
    const auto scales = read<uint16_t>(block + 48 + part / 2 * 2);
    out[part] = with_scales(scale, field(scales, 3, part % 2 * 2), field(scales, 3, part % 2 * 2 + 1));
    for (int i = 0; i < 4; ++i) {
      const int high = field(read<uint16_t>(block + 32 + 2 * part), 4, i);
      out[part].points[i] = block[4 * part + i] | (high & 7) << 8;
      out[part].signs |= (high >= 8 ? 255U : 0) << 8 * i;
    }
  }
}

// The scale, then for each part 4 indices and a word with 4 times 7 signs and its scale.
void split_iq2_xxs(const uint8_t* block, GridBlock* out) {
  for (int part = 0; part < kGridParts; ++part) {
    out[part] = signs_and_scale(block, read<uint32_t>(block + 6 + 8 * part));
    for (int i = 0; i < 4; ++i) out[part].points[i] = block[2 + 8 * part + i];
  }
}

// The scale, 32 words with 9 bits of index and 7 signs, a nibble for each run's scale.
void split_iq2_xs(const uint8_t* block, GridBlock* out) {
  for (int part = 0; part < kGridParts; ++part) {
    out[part] = with_scales(read<uint16_t>(block), block[66 + part] & 15, block[66 + part] >> 4);
    for (int i = 0; i < 4; ++i) {
      const auto word = read<uint16_t>(block + 2 + 8 * part + 2 * i);
      out[part].points[i] = word & 511;
      out[part].signs |= even_signs(word >> 9) << 8 * i;
    }
  }
}

// The scale, 32 bytes of indices, 32 of signs, 8 with 2 more bits for each index, a nibble for each run's scale.
void split_iq2_s(const uint8_t* block, GridBlock* out) {
  for (int part = 0; part < kGridParts; ++part) {
    out[part] = with_scales(read<uint16_t>(block), block[74 + part] & 15, block[74 + part] >> 4);
    out[part].signs = read<uint32_t>(block + 34 + 4 * part);
    for (int i = 0; i < 4; ++i) out[part].points[i] = block[2 + 4 * part + i] | field(block[66 + part], 2, i) << 8;
  }
}

// The scale, 64 indices, then for each part a word with 4 times 7 signs and its scale.
void split_iq3_xxs(const uint8_t* block, GridBlock* out) {
  for (int part = 0; part < kGridParts; ++part) {
    out[part] = signs_and_scale(block, read<uint32_t>(block + 66 + 4 * part));
    for (int i = 0; i < 8; ++i) out[part].points[i] = block[2 + 8 * part + i];
  }
}

// The scale, 64 indices, 8 bytes with their ninth bits, 32 of signs, a nibble for each part's scale.
void split_iq3_s(const uint8_t* block, GridBlock* out) {
  for (int part = 0; part < kGridParts; ++part) {
    const int scale = field(read<uint32_t>(block + 106), 4, part);
    out[part] = with_scales(read<uint16_t>(block), scale, scale);
    out[part].signs = read<uint32_t>(block + 74 + 4 * part);
    for (int i = 0; i < 8; ++i) out[part].points[i] = block[2 + 8 * part + i] | field(block[66 + part], 1, i) << 8;
  }
}

// A weight's level is its rank's value plus `shift`, or with its sign set, that value minus `shift`. Where `shift` is
// zero, the sign negates the value.
constexpr Grid make_grid(GridId id, const uint32_t* points, std::array<int, 8> values, int shift, float unit,
                         decltype(Grid::split_block) split) {
  Grid grid{id, points, {}, unit, split};
  for (int rank = 0; rank < 8; ++rank) {
    grid.codes[rank] = kGridCoding.offset + values[rank] + shift;
    grid.codes[rank + 8] = kGridCoding.offset + (shift == 0 ? -values[rank] : values[rank] - shift);
  }
  return grid;
}

constexpr std::array<int, 8> kIq1Values = {-8, 0, 8};  // in eighths
constexpr std::array<int, 8> kIq2Values = {8, 25, 43};
constexpr Grid kGrids[] = {
    make_grid(GridId::iq1_s, kIq1Ranks.data(), kIq1Values, 1, 0.125f, split_iq1_s),
    make_grid(GridId::iq1_m, kIq1Ranks.data(), kIq1Values, 1, 0.125f, split_iq1_m),
    make_grid(GridId::iq2_xxs, kIq2XxsRanks.data(), kIq2Values, 0, 0.125f, split_iq2_xxs),
    make_grid(GridId::iq2_xs, kIq2XsRanks.data(), kIq2Values, 0, 0.125f, split_iq2_xs),
    make_grid(GridId::iq2_s, kIq2SRanks.data(), kIq2Values, 0, 0.125f, split_iq2_s),
    make_grid(GridId::iq3_xxs, kIq3XxsRanks.data(), {4, 12, 20, 28, 36, 44, 52, 62}, 0, 0.25f, split_iq3_xxs),
    make_grid(GridId::iq3_s, kIq3SRanks.data(), {1, 3, 5, 7, 9, 11, 13, 15}, 0, 1, split_iq3_s)};

template <GridId kId>
constexpr Format grid_format(TensorType type, std::string_view name, int block_bytes) {
  const auto split = [](const uint8_t* block, Codes* out) {
    const Grid& grid = kGrids[static_cast<int>(kId)];
    std::array<GridBlock, kGridParts> parts{};
    grid.split_block(block, parts.data());
    for (const GridBlock& part : parts) *out++ = codes_of(grid, part);
  };
  return {
      type, name, kSuperBlock, block_bytes, CodingId::grid, split, nullptr, nullptr, &kGrids[static_cast<int>(kId)]};
}

}  // namespace

Codes codes_of(const Grid& grid, const GridBlock& block) {
  const int coordinates = kQuantBlock / kGridShapes[static_cast<int>(grid.id)].points;
  Codes codes{.scale = block.scale};
  for (int run = 0; run < 2; ++run)
    codes.sub_scales[run] = static_cast<float>(2 * block.sub_scales[run] + 1) * grid.unit;
  for (int first = 0, point = 0; first < kQuantBlock; first += coordinates, ++point) {
    for (int i = 0; i < coordinates; ++i) {
      const int rank = field(grid.points[block.points[point]], 4, i % 4 * 2 + i / 4);
      codes.codes[first + i] = grid.codes[rank + 8 * field(block.signs, 1, first + i)];
    }
  }
  return codes;
}

extern const Format kIq1_S = grid_format<GridId::iq1_s>(TensorType::iq1_s, "IQ1_S", 50);
extern const Format kIq1_M = grid_format<GridId::iq1_m>(TensorType::iq1_m, "IQ1_M", 56);
extern const Format kIq2_Xxs = grid_format<GridId::iq2_xxs>(TensorType::iq2_xxs, "IQ2_XXS", 66);
extern const Format kIq2_Xs = grid_format<GridId::iq2_xs>(TensorType::iq2_xs, "IQ2_XS", 74);
extern const Format kIq2_S = grid_format<GridId::iq2_s>(TensorType::iq2_s, "IQ2_S", 82);
extern const Format kIq3_Xxs = grid_format<GridId::iq3_xxs>(TensorType::iq3_xxs, "IQ3_XXS", 98);
extern const Format kIq3_S = grid_format<GridId::iq3_s>(TensorType::iq3_s, "IQ3_S", 110);

}  // namespace hunch::gguf
