#pragma once

#include <cstdint>

// What all quantised types have in common, whatever their bytes look like. The vector kernels include this file, so it
// holds no code.
namespace hunch::gguf {

inline constexpr int kQuantBlock = 32;
inline constexpr int kSuperBlock = 256;

// 32 weights, taken apart. They form one run or two, and weight i of run r is
//   scale * sub_scales[r] * level(codes[i]) + minimum * sub_minimums[r]
struct Codes {
  uint8_t codes[kQuantBlock];
  uint16_t scale;        // f16, or an exponent
  uint16_t minimum = 0;  // f16
  float sub_scales[2] = {1, 1};
  float sub_minimums[2] = {1, 1};
};

// How a code becomes an unsigned number: as it is, or through a table of 16.
enum class Table { none, iq4, fp4 };
inline constexpr uint8_t kTables[][16] = {{},
                                          {1, 24, 45, 63, 79, 93, 106, 118, 129, 141, 153, 166, 181, 197, 217, 241},
                                          {12, 13, 14, 15, 16, 18, 20, 24, 12, 11, 10, 9, 8, 6, 4, 0}};

enum class Scales {
  f16,       // one for each run
  exponent,  // for each block of 32, a byte e that stands for 2^(e - 128)
  bytes,     // an f16 for each super-block of 256, times a signed byte for each run
  floats,    // any number for each run
};

// The shape of a type's numbers. Types with one coding share their arithmetic and their kernels.
struct Coding {
  int bits;    // of a code
  int offset;  // level = unsigned number - offset
  Table table = Table::none;
  Scales scales = Scales::f16;
  int run = kQuantBlock;  // weights with one scale: 32 or 16
  bool has_minimums = false;
  int peak = (1 << bits) - 1;  // the largest unsigned number
};

// Of the types in grid.h. They stay in memory about as small as in their files, and are expanded to this in every pass.
inline constexpr Coding kGridCoding{.bits = 8, .offset = 64, .scales = Scales::floats, .run = 16, .peak = 127};

enum class CodingId { q8_0, q4_0, q4_1, q5_0, q5_1, iq4_nl, mxfp4, nvfp4, q2_k, q3_k, q4_k, q5_k, q6_k, iq4_xs, grid };

inline constexpr Coding kCodings[] = {
    {.bits = 8, .offset = 128},
    {.bits = 4, .offset = 8},
    {.bits = 4, .offset = 0, .has_minimums = true},
    {.bits = 5, .offset = 16},
    {.bits = 5, .offset = 0, .has_minimums = true},
    {.bits = 4, .offset = 128, .table = Table::iq4, .peak = 241},
    {.bits = 4, .offset = 12, .table = Table::fp4, .scales = Scales::exponent, .peak = 24},
    {.bits = 4, .offset = 12, .table = Table::fp4, .run = 16, .peak = 24},
    {.bits = 2, .offset = 0, .scales = Scales::bytes, .run = 16, .has_minimums = true},
    {.bits = 3, .offset = 4, .scales = Scales::bytes, .run = 16},
    {.bits = 4, .offset = 0, .scales = Scales::bytes, .has_minimums = true},
    {.bits = 5, .offset = 0, .scales = Scales::bytes, .has_minimums = true},
    {.bits = 6, .offset = 32, .scales = Scales::bytes, .run = 16},
    {.bits = 4, .offset = 128, .table = Table::iq4, .scales = Scales::bytes, .peak = 241},
    kGridCoding};

inline constexpr int kCodingCount = sizeof kCodings / sizeof(Coding);
static_assert(kCodingCount == static_cast<int>(CodingId::grid) + 1);

}  // namespace hunch::gguf
