// The ops of encoders, on every instruction set against the reference, and the reference against plain mathematics.

#include <cmath>
#include <numeric>

#include "backends/fixture.h"
#include "backends/reference/reference_ops.h"
#include "backends/scalar_math.h"

namespace hunch::test {
namespace {

// One pass with a segment of each length. The block "x" has their rows.
Values run_segments(Stage& stage, const std::vector<int>& lengths, Rows x) {
  std::vector<std::vector<Node>> nodes;
  std::vector<Segment> segments;
  nodes.reserve(lengths.size());
  segments.reserve(lengths.size());
  for (const int length : lengths)
    segments.push_back({std::ssize(segments), nodes.emplace_back(chain(0, length)), length});
  Values output = stage.extend(segments, {.blocks = {{"x", std::move(x)}}}).get();
  for (const Segment& segment : segments) stage.release(segment.sequence);
  return output;
}

void expect_reference_bits(const Graph& graph, const std::vector<int>& lengths, const Rows& x) {
  const Values expected = run_segments(*ReferenceBackend().compile(graph), lengths, x);
  for (const auto& [name, kernels] : kernel_sets()) {
    CpuBackend backend(*kernels, 3);
    const Values got = run_segments(*backend.compile(graph), lengths, x);
    for (const auto& [block, rows] : expected.blocks)
      EXPECT_TRUE(SameBits(got.blocks.at(block).data, rows.data)) << name << ", " << block;
  }
}

Graph attention_graph(int heads, int head_width) {
  Graph g;
  const int width = heads * head_width;
  const Value x = g.input("x", 3 * width);
  g.output("y", g.full_attention(g.columns(x, {0, width}), g.columns(x, {width, width}),
                                 g.columns(x, {2 * width, width}), heads));
  return g;
}

TEST(Gelu, IsWithinItsStatedErrorOfTheDefinition) {
  for (int step = -12000; step <= 12000; ++step) {
    const float x = static_cast<float>(step) / 1000;
    const double exact = x * std::erfc(-x / std::sqrt(2.0)) / 2;
    // The formula's 8e-8, and a few roundings of a float.
    ASSERT_NEAR(scalar::gated(Activation::gelu_erf, x, 1), exact, (8e-8 + 4 * 6e-8) * std::abs(x)) << x;
  }
}

TEST(LayerNorm, GivesZeroMeanAndUnitVarianceFarFromZero) {
  reference::Row x = Random(1).normals(75);
  for (float& value : x) value += 100;
  double sum = 0, squares = 0;
  for (const double value : reference::layer_norm(x, reference::Row(75, 1), reference::Row(75), 1e-12f)) {
    sum += value;
    squares += value * value;
  }
  EXPECT_NEAR(sum / 75, 0, 2e-5);  // a float's step at 100 is 8e-6
  EXPECT_NEAR(squares / 75, 1, 1e-5);
}

TEST(FullAttention, IsASoftmaxOverAllRowsOfItsOwnSegment) {
  constexpr int kWidth = 8, kFirst = 3, kCount = 270;
  const Rows x{3 * kWidth, Random(2).normals(size_t{3} * kWidth * (kFirst + kCount + 2))};
  const Rows y =
      run_segments(*ReferenceBackend().compile(attention_graph(1, kWidth)), {kFirst, kCount, 2}, x).blocks.at("y");
  for (const int row : {kFirst, kFirst + kCount - 1}) {
    double total = 0, weighted = 0;
    for (int other = kFirst; other < kFirst + kCount; ++other) {
      double score = 0;
      for (int c = 0; c < kWidth; ++c) score += x.row(row)[c] * x.row(other)[kWidth + c] / std::sqrt(kWidth);
      total += std::exp(score);
      weighted += std::exp(score) * x.row(other)[2 * kWidth];
    }
    EXPECT_NEAR(y.row(row)[0], weighted / total, 1e-5);
  }
}

TEST(FullAttention, GivesTheReferenceBitsAcrossChunksAndTasks) {
  Random random(3);
  expect_reference_bits(attention_graph(2, 20), {1, 17, 33, 5}, {120, random.normals(120 * 56)});
  expect_reference_bits(attention_graph(1, 4), {2, 530}, {12, random.normals(12 * 532)});
}

TEST(EncoderLayer, FusedAndUnfusedOpsGiveTheReferenceBits) {
  const TempDir folder;
  Random random(4);
  int count = 0;
  const auto tensor = [&](int inputs, int outputs, TensorType type = TensorType::f32) {
    return stored(folder, std::to_string(++count), type, inputs, random.normals(inputs * outputs, 0.3f));
  };
  Graph g;
  Value x = g.add(g.input("x", 75), g.row_wise(row::Lookup{tensor(75, 9)}, {g.row_wise(row::Position{}, {})}));
  x = g.layer_norm(x, tensor(75, 1), tensor(75, 1), 1e-5f);
  const Value raised = g.activate(g.linear(x, tensor(75, 96), tensor(96, 1)), Activation::gelu_erf);
  const Value sum = g.add(x, g.linear(raised, tensor(96, 75, TensorType::q8_0), tensor(75, 1)));
  g.output("y", g.layer_norm(sum, tensor(75, 1), std::nullopt, 1e-12f));
  g.output("unfused", g.activate(sum, Activation::gelu));
  const auto quantized = [&] { return tensor(96, 96, TensorType::q4_0); };
  g.output("gated", g.gated_ffn(raised, quantized(), quantized(), quantized()));
  g.refine();
  expect_reference_bits(g, {2}, {75, random.normals(75 * 2)});
  expect_reference_bits(g, {9, 70, 8, 50}, {75, random.normals(75 * 137)});  // in two blocks
}

TEST(EncoderLayer, RefiningLeavesLittleOfTheErrorThatAnOutlierCauses) {
  const TempDir folder;
  Random random(5);
  const gguf::Tensor weight = stored(folder, "w", TensorType::q8_0, 32, random.normals(32 * 16));
  Rows x{32, random.normals(32)};
  x.data[3] = 100;
  const auto error = [&](bool refines) {
    Graph g;
    if (refines) g.refine();
    g.output("y", g.linear(g.input("x", 32), weight));
    const std::vector<float> y = run_segments(*ReferenceBackend().compile(g), {1}, x).blocks.at("y").data;
    const std::vector<float> weights = weight.read_floats();
    double sum = 0;
    for (int i = 0; i < 16; ++i)
      sum += std::abs(y[i] - std::inner_product(x.data.begin(), x.data.end(), &weights[32 * i], 0.0));
    return sum;
  };
  EXPECT_LT(error(true), error(false) / 32);  // the remainder's step is 128 to 256 times as fine
}

}  // namespace
}  // namespace hunch::test
