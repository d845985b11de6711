#pragma once

#include <cstdint>

// The IQ1, IQ2 and IQ3 types, in which 8 or 4 weights at a time are a point of a fixed grid. The vector kernels include
// this file, so it holds no code.
namespace hunch::gguf {

struct Codes;

// 32 weights, taken apart. Weight i of run r is
//   scale * (2 * sub_scales[r] + 1) * unit * level(codes[its rank in its point + 8 * its sign])
struct GridBlock {
  uint16_t points[8];  // indices
  uint32_t signs;      // bit i is weight i's
  uint16_t scale;      // f16, the same in a super-block
  uint8_t sub_scales[2];
};

// Which sign bits a type can choose.
enum class Signs {
  each,
  even,       // 7 of each 8, and the last makes the number of ones even
  per_eight,  // one for 8 weights
  per_block,
};

// How many bits a GridBlock needs.
struct GridShape {
  int points;
  int high_bits;  // of an index, above its first 8
  Signs signs;
  int scales;  // 1 if both runs have the same
  int scale_bits;
};

enum class GridId { iq1_s, iq1_m, iq2_xxs, iq2_xs, iq2_s, iq3_xxs, iq3_s };

inline constexpr GridShape kGridShapes[] = {{4, 3, Signs::per_block, 1, 3}, {4, 3, Signs::per_eight, 2, 3},
                                            {4, 0, Signs::even, 1, 4},      {4, 1, Signs::even, 2, 4},
                                            {4, 2, Signs::each, 2, 4},      {8, 0, Signs::even, 1, 4},
                                            {8, 1, Signs::each, 1, 4}};

inline constexpr int kGridCount = sizeof kGridShapes / sizeof(GridShape);
static_assert(kGridCount == static_cast<int>(GridId::iq3_s) + 1);

struct Grid {
  GridId id;
  // A point's coordinates, as ranks among the values that occur. Byte i has coordinate i in its low half, and i + 4 in
  // its high half.
  const uint32_t* points;
  uint8_t codes[16];  // in the grid coding
  float unit;
  void (*split_block)(const uint8_t* block, GridBlock* out);
};

Codes codes_of(const Grid& grid, const GridBlock& block);

}  // namespace hunch::gguf
