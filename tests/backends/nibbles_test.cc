// The accuracy of a Q4_0 KV cache. Its bits are checked with those of the other types.

#include "backends/nibbles.h"

#include <cmath>
#include <numeric>

#include "backends/fixture.h"

namespace hunch::test {
namespace {

double relative_distance(std::span<const float> actual, std::span<const float> expected) {
  double off = 0, size = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    off += std::pow(actual[i] - expected[i], 2);
    size += std::pow(expected[i], 2);
  }
  return std::sqrt(off / size);
}

TEST(Nibbles, TheRotationKeepsProductsAndIsUndone) {
  Random random(1);
  for (const int width : {1, 2, 3, 8, 24, 63, 64, 80, 96, 128, 160, 512}) {
    const std::vector<float> query = random.normals(width), key = random.normals(width);
    std::vector<float> a = query, b = key;
    scalar::hadamard_rotate(a);
    scalar::hadamard_rotate(b);
    EXPECT_NEAR(std::inner_product(a.begin(), a.end(), b.begin(), 0.0),
                std::inner_product(query.begin(), query.end(), key.begin(), 0.0), 1e-6 * width);
    scalar::hadamard_unrotate(a);
    EXPECT_LT(relative_distance(a, query), 1e-6) << width;
  }
}

TEST(Nibbles, TheRotationSpreadsEveryChannel) {
  for (const int width : {64, 80, 96, 112, 128, 160, 192, 256}) {
    for (int channel = 0; channel < width; ++channel) {
      std::vector<float> head(width);
      head[channel] = 1;
      scalar::hadamard_rotate(head);
      ASSERT_THAT(head, testing::Each(testing::FloatNear(0, 0.5f))) << channel << " of " << width;
    }
  }
}

TEST(Nibbles, RoundingBeatsThatOfQ4_0Weights) {
  const TempDir folder;
  const std::vector<float> values = Random(2).normals(contract::kBlock * 500);
  std::vector<float> rounded;
  for (size_t first = 0; first < values.size(); first += contract::kBlock) {
    std::array<uint8_t, contract::kBlock> nibbles{};
    const float scale = scalar::round_to_nibbles({&values[first], nibbles.size()}, nibbles.data());
    for (const uint8_t nibble : nibbles) rounded.push_back(scale * contract::kNibbleLevels[nibble]);
  }
  const std::vector<float> weights = stored(folder, "w", TensorType::q4_0, contract::kBlock, values).read_floats();
  EXPECT_LT(relative_distance(rounded, values), 0.95 * relative_distance(weights, values));
}

// Real keys have a few channels that are far larger than the rest. Without the rotation, the other channels of their
// blocks would all take the lowest level, and only their signs would be left.
TEST(Nibbles, AttentionSurvivesOutlierChannels) {
  constexpr int kRows = 64;
  for (const int width : {64, 80, 128}) {
    Graph g;
    const Cache cache = g.kv_write(g.input("k", width), g.input("v", width), 1);
    g.output("y", g.attention(g.input("q", width), cache, 1));
    Random random(3);
    Values input;
    for (const char* name : {"q", "k", "v"}) input.blocks[name] = {width, random.normals(size_t{1} * kRows * width)};
    for (int row = 0; row < kRows; ++row) {
      for (const int channel : {5, 40})
        input.blocks["k"].data[row * width + channel] = input.blocks["v"].data[row * width + channel] = 30;
    }
    const std::vector<Node> nodes = chain(0, kRows);
    const Segment segment{0, nodes, kRows};
    const auto attend = [&](CacheTypes types) {
      CpuBackend backend(cpu::kernels_for(best_isa()), 1, types);
      std::vector<float> y = backend.compile(g)->extend({&segment, 1}, input).get().blocks.at("y").data;
      for (int row = 0; row < kRows; ++row) y[row * width + 5] = y[row * width + 40] = 0;
      return y;
    };
    // Spread out, the outliers raise every channel to 5.4 at most, and rounding errs by 0.075 of that.
    const double bound = 1.25 * 5.4 * 0.075;
    EXPECT_LT(relative_distance(attend({.keys = CacheType::q4_0}), attend({})), bound) << width;
    EXPECT_LT(relative_distance(attend({.values = CacheType::q4_0}), attend({})), bound) << width;
  }
}

}  // namespace
}  // namespace hunch::test
