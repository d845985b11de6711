// Super-blocks of 256 weights in which 8 or 4 weights at a time are a point of a fixed grid. These run in every pass,
// so they work on 8 weights in a 64-bit word. A run's scale is an odd multiple of the f16 scale, over a power of two.

#include <array>
#include <bit>

#include "gguf/tensor_type.h"
#include "gguf/types/bits.h"

namespace hunch::gguf {
namespace {

#include "gguf/types/grid_points.inc"

constexpr int kGridParts = kSuperBlock / kQuantBlock;
constexpr uint64_t kOnes = 0x0101010101010101;

// A point's coordinates are stored as ranks among the values that occur. This gives each a byte.
template <class Word, size_t kPoints, size_t kValues>
constexpr std::array<Word, kPoints> expand(const uint16_t (&points)[kPoints], const uint8_t (&values)[kValues]) {
  constexpr int kBits = std::bit_width(kValues - 1);
  std::array<Word, kPoints> grid{};
  for (size_t point = 0; point < kPoints; ++point) {
    for (size_t i = 0; i < sizeof(Word); ++i)
      grid[point] |= Word{values[points[point] >> kBits * i & ((1 << kBits) - 1)]} << 8 * i;
  }
  return grid;
}

constexpr auto kIq1Grid = expand<uint64_t>(kIq1Points, {56, 64, 72});  // -1, 0 and 1, in eighths and with the offset
constexpr auto kIq2XxsGrid = expand<uint64_t>(kIq2XxsPoints, {8, 25, 43});
constexpr auto kIq2XsGrid = expand<uint64_t>(kIq2XsPoints, {8, 25, 43});
constexpr auto kIq2SGrid = expand<uint64_t>(kIq2SPoints, {8, 25, 43});
constexpr auto kIq3XxsGrid = expand<uint32_t>(kIq3XxsPoints, {4, 12, 20, 28, 36, 44, 52, 62});
constexpr auto kIq3SGrid = expand<uint32_t>(kIq3SPoints, {1, 3, 5, 7, 9, 11, 13, 15});

// By sign bits, 127 in each negative byte. With `kParity` there are 7 bits, and the eighth makes their number even.
template <bool kParity>
constexpr auto kFlips = [] {
  std::array<uint64_t, kParity ? 128 : 256> flips{};
  for (unsigned signs = 0; signs < flips.size(); ++signs) {
    const unsigned all = kParity ? signs | std::popcount(signs) % 2 << 7 : signs;
    for (int i = 0; i < 8; ++i) flips[signs] |= uint64_t{all >> i & 1} * 127 << 8 * i;
  }
  return flips;
}();

// 64 - m is (64 + m) with its 7 bits flipped, plus 1.
void write_signed(Codes& part, int eighth, uint64_t magnitudes, uint64_t flips) {
  write(part.codes + 8 * eighth, ((magnitudes + kGenericCoding.offset * kOnes) ^ flips) + (flips & kOnes));
}

void write_iq1(Codes& part, int eighth, int point, bool is_lowered) {
  write(part.codes + 8 * eighth, kIq1Grid[point] - kOnes + (is_lowered ? 0 : 2 * kOnes));
}

void set_scales(Codes& part, uint16_t scale, float unit, int first, int second) {
  part.scale = scale;
  part.sub_scales[0] = static_cast<float>(2 * first + 1) * unit;
  part.sub_scales[1] = static_cast<float>(2 * second + 1) * unit;
}

// The scale, 32 bytes of indices, then for each part a word: 4 times 3 more bits of index, its scale, and its shift.
void split_iq1_s(const uint8_t* __restrict block, Codes* __restrict out) {
  for (int part = 0; part < kGridParts; ++part) {
    const auto high = read<uint16_t>(block + 34 + 2 * part);
    set_scales(out[part], read<uint16_t>(block), 0.125f, field(high, 3, 4), field(high, 3, 4));
    for (int i = 0; i < 4; ++i)
      write_iq1(out[part], i, block[2 + 4 * part + i] | field(high, 3, i) << 8, high >> 15 != 0);
  }
}

// 32 bytes of indices, a nibble for each with 3 more bits and the shift, then 4 words with 4 scales of 3 bits each and
// a nibble of the f16 scale.
void split_iq1_m(const uint8_t* __restrict block, Codes* __restrict out) {
  uint16_t scale = 0;
  for (int i = 0; i < 4; ++i) scale |= block[49 + 2 * i] >> 4 << 4 * i;
  for (int part = 0; part < kGridParts; ++part) {
    const auto scales = read<uint16_t>(block + 48 + part / 2 * 2);
    set_scales(out[part], scale, 0.125f, field(scales, 3, part % 2 * 2), field(scales, 3, part % 2 * 2 + 1));
    for (int i = 0; i < 4; ++i) {
      const int high = field(read<uint16_t>(block + 32 + 2 * part), 4, i);
      write_iq1(out[part], i, block[4 * part + i] | (high & 7) << 8, high >= 8);
    }
  }
}

// The scale, then for each part 4 indices and a word with 4 times 7 signs and its scale.
void split_iq2_xxs(const uint8_t* __restrict block, Codes* __restrict out) {
  for (int part = 0; part < kGridParts; ++part) {
    const uint8_t* indices = block + 2 + 8 * part;
    const auto word = read<uint32_t>(indices + 4);
    set_scales(out[part], read<uint16_t>(block), 0.125f, field(word, 4, 7), field(word, 4, 7));
    for (int i = 0; i < 4; ++i) write_signed(out[part], i, kIq2XxsGrid[indices[i]], kFlips<true>[field(word, 7, i)]);
  }
}

// The scale, 32 words with 9 bits of index and 7 signs, a nibble for each run's scale.
void split_iq2_xs(const uint8_t* __restrict block, Codes* __restrict out) {
  for (int part = 0; part < kGridParts; ++part) {
    set_scales(out[part], read<uint16_t>(block), 0.125f, block[66 + part] & 15, block[66 + part] >> 4);
    for (int i = 0; i < 4; ++i) {
      const auto word = read<uint16_t>(block + 2 + 8 * part + 2 * i);
      write_signed(out[part], i, kIq2XsGrid[word & 511], kFlips<true>[word >> 9]);
    }
  }
}

// The scale, 32 bytes of indices, 32 of signs, 8 with 2 more bits for each index, a nibble for each run's scale.
void split_iq2_s(const uint8_t* __restrict block, Codes* __restrict out) {
  for (int part = 0; part < kGridParts; ++part) {
    set_scales(out[part], read<uint16_t>(block), 0.125f, block[74 + part] & 15, block[74 + part] >> 4);
    for (int i = 0; i < 4; ++i) {
      const int point = block[2 + 4 * part + i] | field(block[66 + part], 2, i) << 8;
      write_signed(out[part], i, kIq2SGrid[point], kFlips<false>[block[34 + 4 * part + i]]);
    }
  }
}

// The scale, 64 indices, then for each part a word with 4 times 7 signs and its scale.
void split_iq3_xxs(const uint8_t* __restrict block, Codes* __restrict out) {
  for (int part = 0; part < kGridParts; ++part) {
    const auto point = [&](int i) -> uint64_t { return kIq3XxsGrid[block[2 + 8 * part + i]]; };
    const auto word = read<uint32_t>(block + 66 + 4 * part);
    set_scales(out[part], read<uint16_t>(block), 0.25f, field(word, 4, 7), field(word, 4, 7));
    for (int i = 0; i < 4; ++i)
      write_signed(out[part], i, point(2 * i) | point(2 * i + 1) << 32, kFlips<true>[field(word, 7, i)]);
  }
}

// The scale, 64 indices, 8 bytes with their ninth bits, 32 of signs, a nibble for each part's scale.
void split_iq3_s(const uint8_t* __restrict block, Codes* __restrict out) {
  for (int part = 0; part < kGridParts; ++part) {
    const auto point = [&](int i) -> uint64_t {
      return kIq3SGrid[block[2 + 8 * part + i] | field(block[66 + part], 1, i) << 8];
    };
    const int scale = field(read<uint32_t>(block + 106), 4, part);
    set_scales(out[part], read<uint16_t>(block), 1, scale, scale);
    for (int i = 0; i < 4; ++i)
      write_signed(out[part], i, point(2 * i) | point(2 * i + 1) << 32, kFlips<false>[block[74 + 4 * part + i]]);
  }
}

}  // namespace

extern const Format kIq1_S{TensorType::iq1_s, "IQ1_S", 256, 50, CodingId::generic, split_iq1_s};
extern const Format kIq1_M{TensorType::iq1_m, "IQ1_M", 256, 56, CodingId::generic, split_iq1_m};
extern const Format kIq2_Xxs{TensorType::iq2_xxs, "IQ2_XXS", 256, 66, CodingId::generic, split_iq2_xxs};
extern const Format kIq2_Xs{TensorType::iq2_xs, "IQ2_XS", 256, 74, CodingId::generic, split_iq2_xs};
extern const Format kIq2_S{TensorType::iq2_s, "IQ2_S", 256, 82, CodingId::generic, split_iq2_s};
extern const Format kIq3_Xxs{TensorType::iq3_xxs, "IQ3_XXS", 256, 98, CodingId::generic, split_iq3_xxs};
extern const Format kIq3_S{TensorType::iq3_s, "IQ3_S", 256, 110, CodingId::generic, split_iq3_s};

}  // namespace hunch::gguf
