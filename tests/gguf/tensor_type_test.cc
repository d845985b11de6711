#include "gguf/tensor_type.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

#include "base/half.h"

namespace hunch::gguf {
namespace {

std::vector<float> round_trip(TensorType type, const std::vector<float>& row) {
  const Format& format = format_of(type);
  std::vector<std::byte> bytes(format.row_bytes(row.size()));
  format.encode(row, bytes.data());
  std::vector<float> decoded(row.size());
  format.decode(bytes.data(), decoded);
  return decoded;
}

struct BlockQ8_0 {
  uint16_t scale;
  int8_t values[kQuantBlock];
};

struct BlockQ4_0 {
  uint16_t scale;
  uint8_t nibbles[kQuantBlock / 2];
};

template <class Block>
Block encode_block(TensorType type, std::vector<float> weights) {
  weights.resize(kQuantBlock);
  Block block{};
  format_of(type).encode(weights, reinterpret_cast<std::byte*>(&block));
  return block;
}

TEST(TensorType, HasGgufSizesAndNames) {
  EXPECT_EQ(format_of(TensorType::q8_0).row_bytes(64), 68);
  EXPECT_EQ(format_of(TensorType::q4_0).row_bytes(64), 36);
  EXPECT_EQ(format_of(TensorType::bf16).row_bytes(3), 6);
  EXPECT_EQ(type_name(TensorType::bf16), "BF16");
  EXPECT_EQ(type_name(TensorType{12}), "Q4_K");
  EXPECT_EQ(type_name(TensorType{4}), "type 4");
  EXPECT_EQ(find_format(TensorType{34}), nullptr);
}

TEST(TensorType, Q8_0RoundsHalvesAwayFromZero) {
  const auto block = encode_block<BlockQ8_0>(TensorType::q8_0, {-254, 1, -1, 5, std::nextafter(1.f, 0.f)});
  EXPECT_EQ(f16_to_float(block.scale), 2);
  EXPECT_EQ(std::vector<int>(block.values, block.values + 6), (std::vector{-127, 1, -1, 3, 0, 0}));
}

TEST(TensorType, Q4_0GivesTheExtremeWeightTheLowestLevel) {
  std::vector<float> weights = {16, -16, 2};
  weights.resize(kQuantBlock);
  weights[16] = -4;
  const auto block = encode_block<BlockQ4_0>(TensorType::q4_0, weights);
  EXPECT_EQ(f16_to_float(block.scale), -2);
  EXPECT_EQ(std::vector<int>(block.nibbles, block.nibbles + 4), (std::vector{0xa0, 0x8f, 0x87, 0x88}));
}

TEST(TensorType, ErrorsStayWithinTheFormatsStep) {
  // As fractions of a block's largest magnitude: half a step, but a whole one where Q4_0 clips, and the scale's
  // rounding.
  const std::vector<std::pair<TensorType, float>> bounds = {{TensorType::f32, 0},
                                                            {TensorType::f16, 0x1p-11f},
                                                            {TensorType::bf16, 0x1p-8f},
                                                            {TensorType::q8_0, 0.5f / 127 + 0x1p-11f},
                                                            {TensorType::q4_0, 1.f / 8 + 0x1p-11f}};
  std::mt19937 random(1);
  std::normal_distribution<float> normal;
  std::vector<float> row(100 * kQuantBlock);
  for (float& weight : row) weight = normal(random);
  for (const auto& [type, bound] : bounds) {
    const std::vector<float> decoded = round_trip(type, row);
    for (size_t first = 0; first < row.size(); first += kQuantBlock) {
      float largest = 0;
      float error = 0;
      for (size_t i = first; i < first + kQuantBlock; ++i) {
        largest = std::max(largest, std::fabs(row[i]));
        error = std::max(error, std::fabs(row[i] - decoded[i]));
      }
      ASSERT_LE(error, bound * largest) << type_name(type) << " at " << first;
    }
  }
}

TEST(TensorType, ZeroAndTinyBlocksDecodeToZero) {
  for (const TensorType type : {TensorType::q8_0, TensorType::q4_0}) {
    for (const float weight : {0.f, 1e-42f}) {
      EXPECT_EQ(round_trip(type, std::vector(kQuantBlock, weight)), std::vector(kQuantBlock, 0.f));
    }
  }
}

}  // namespace
}  // namespace hunch::gguf
