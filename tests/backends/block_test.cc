// What block drafters ask of a back end: taps, and attention with a window or over a whole block.

#include <gmock/gmock.h>

#include "backends/fixture.h"
#include "graph/stage_chain.h"
#include "models/dflash.h"

namespace hunch::test {
namespace {

TEST(Taps, AreTheLayersOutputsForEveryNodeAcrossAnyCut) {
  const OpenModel model({.layers = 4, .width = 64});
  CpuBackend backend(cpu::kernels_for(best_isa()), 2);
  Random random(1);
  const Values input{.tokens = random_tokens(random, 9)};
  std::vector<Node> nodes = chain(0, 9);
  const Segment segment{0, nodes, 9};
  const Taps taps = {0, 2, 3};
  std::vector<Rows> outputs;
  for (const int tap : taps) outputs.push_back(extend(*backend.compile(model->layers(0, tap + 1)), segment, input));
  std::vector<float> expected;
  for (int row = 0; row < 9; ++row) {
    for (const Rows& output : outputs) std::ranges::copy(output.row(row), std::back_inserter(expected));
  }

  for (Node& node : nodes) node.wants_output = node.id == 8;
  ReferenceBackend reference;
  for (const int cut : {1, 2, 3}) {
    std::vector<std::unique_ptr<Stage>> stages;
    stages.push_back(backend.compile(model->layers(0, 1, taps)));
    if (cut > 1) stages.push_back(reference.compile(model->layers(1, cut, taps)));
    stages.push_back(backend.compile(model->layers(cut, 4, taps)));
    const Values output = StageChain(std::move(stages)).extend({&segment, 1}, input).get();
    EXPECT_TRUE(SameBits(output.blocks.at(kTaps).data, expected)) << cut;
    EXPECT_TRUE(SameBits(output.blocks.at(kHidden).data, outputs.back().row(8))) << cut;
  }
}

// Keys are zero, so a node gets the mean of the values that it sees. The values are one-hot by position.
TEST(Reach, DecidesWhichPositionsANodeSees) {
  constexpr int kRows = 8;
  const auto seen_from_position_5 = [](Reach reach) {
    Graph g;
    const Value x = g.input("x", kRows);
    g.output(kHidden, g.attention(x, g.kv_write(g.scale(x, 0), x, 1), 1, reach));
    Rows one_hot{kRows, std::vector<float>(size_t{kRows} * kRows)};
    for (int row = 0; row < kRows; ++row) one_hot.data[row * kRows + row] = 1;
    const Rows means = extend(*ReferenceBackend().compile(g), {0, chain(0, kRows), 4}, {.blocks = {{"x", one_hot}}});
    std::string seen;
    for (const float weight : means.row(5)) seen += weight > 0 ? '#' : '.';
    return seen;
  };
  EXPECT_EQ(seen_from_position_5({}), "######..");
  EXPECT_EQ(seen_from_position_5({.window = 3}), "...###..");
  EXPECT_EQ(seen_from_position_5({.sees_block = true}), "########");
  EXPECT_EQ(seen_from_position_5({.window = 3, .sees_block = true}), "...#####");
}

TEST(DFlash, GivesTheReferenceBitsWhereverWindowsAndBlocksMeetTheChunksOfKeys) {
  constexpr int kWidth = 64;
  const OpenModel target({.width = kWidth});
  const TempDir folder;
  // Two sequences. The first block crosses a chunk's end, and the second's windows start on both sides of it.
  const std::array lengths = {contract::kKeyChunk - 2, contract::kKeyChunk + 7};
  for (const bool is_causal : {false, true}) {
    RandomDrafter{.is_dspark = is_causal,
                  .window = 10,
                  .edit = [&](gguf::Metadata& keys, auto&) { keys.set_flag("dflash.attention.causal", is_causal); }}
        .write(folder / "d");
    const gguf::Reader file(folder / "d");
    const DFlashFile contents(file);
    const Graph graph = DFlash(contents, *target).layers();

    Random random(2);
    std::vector<std::vector<Node>> nodes;
    std::vector<Segment> segments;
    nodes.reserve(lengths.size());
    int rows = 0;
    for (const int length : lengths) {
      for (Node& node : nodes.emplace_back(chain(0, length + RandomDrafter::kBlock)))
        node.wants_output = node.id >= length;
      segments.push_back({length, nodes.back(), length});
      rows += length + RandomDrafter::kBlock;
    }
    const Values input{random_tokens(random, rows), {{kFused, {kWidth, random.normals(size_t{kWidth} * rows)}}}};
    const auto logits = [&](Backend&& backend) {
      return backend.compile(graph)->extend(segments, input).get().blocks.at(kLogits);
    };
    const Rows expected = logits(ReferenceBackend());
    ASSERT_EQ(expected.count(), 2 * RandomDrafter::kBlock);
    for (const auto& [name, kernels] : kernel_sets()) {
      for (const int threads : {1, 3})
        EXPECT_TRUE(SameBits(logits(CpuBackend(*kernels, threads)).data, expected.data)) << name;
    }
  }
}

}  // namespace
}  // namespace hunch::test
