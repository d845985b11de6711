// A picture's rows in a text model, and the encoders that make them.

#include "conformance/models.h"
#include "models/vision.h"
#include "support/families.h"

namespace hunch::test {
namespace {

HUNCH_FOR_EACH_BACKEND(Pictures);

struct PictureParts {
  bool has_rows = true;
  bool has_ahead = true;
  bool has_grid = true;
};

// Three tokens, a tile of 6 by 5 that is longer than a sliding window, and two tokens; then a pass of two drafts.
Values read_picture(Backend& backend, const Graph& graph, int width, PictureParts parts) {
  constexpr int kFirst = 3, kColumns = 6, kSize = 30, kCount = kFirst + kSize + 2;
  constexpr Offsets kAfter = {kColumns - kSize, kColumns - kSize, kColumns - kSize};
  Random random(1);
  std::vector<Node> nodes = chain(0, kCount), drafts = chain(kCount, 2);
  Values input{.tokens = random_tokens(random, kCount)};
  for (int i = 0; i < kSize; ++i) {
    if (parts.has_rows) input.given[kFirst + i] = random.normals(width);
    if (parts.has_ahead) nodes[kFirst + i].ahead = kSize - 1 - i;
    nodes[kFirst + i].offsets = parts.has_grid ? Offsets{-i, i / kColumns - i, i % kColumns - i} : Offsets{-i, -i, -i};
  }
  for (Node* node : {&nodes[kCount - 2], &nodes.back(), &drafts.front(), &drafts.back()}) node->offsets = kAfter;
  const std::unique_ptr<Stage> stage = backend.compile(graph);
  Values output{.blocks = {{"prompt", extend(*stage, {0, nodes, kCount}, std::move(input))}}};
  output.blocks["drafts"] = extend(*stage, {0, drafts, 0}, {.tokens = {1, 2}});
  return output;
}

// The small Qwen3.5 turns too few channels to have a frequency for the columns.
RandomModel with_three_axes(RandomModel model) {
  model.edit = [edit = model.edit](gguf::Metadata& keys, std::vector<gguf::TensorInfo>& tensors) {
    edit(keys, tensors);
    if (keys.string("general.architecture") == "qwen35") keys.set_u32("qwen35.rope.dimension_count", 12);
  };
  return model;
}

TEST_P(Pictures, GivenRowsOffsetsAndNodesAheadCountAsInTheReference) {
  for (const std::string name : {"gemma3", "gemma4_moe", "gemma4_small", "qwen35"}) {
    SCOPED_TRACE(name);
    const OpenModel model(smooth(with_three_axes(family(name))));
    const Graph graph = model->layers(0, name == "gemma4_small" ? kFamilyLayers : 3);
    const Agreement agree = agreement_for(backend_name, graph);
    const int width = model->shape().width;
    ReferenceBackend reference;
    const Values output = read_picture(*open_backend(backend_name), graph, width, {});
    EXPECT_TRUE(AllAgree(agree, output, read_picture(reference, graph, width, {})));
    EXPECT_FALSE(AllAgree(agree, output, read_picture(reference, graph, width, {.has_rows = false})));
    const PictureParts without = {.has_ahead = name == "qwen35", .has_grid = name != "qwen35"};
    EXPECT_FALSE(AllAgree(agree, output, read_picture(reference, graph, width, without)));
  }
}

TEST(Encoders, GiveTheReferencesBitsOnEveryInstructionSet) {
  const TempDir folder;
  for (const std::string name : {"smolvlm", "gemma3", "gemma4", "qwen35"}) {
    for (const TensorType type : {TensorType::f16, TensorType::q8_0}) {
      const std::filesystem::path file = folder / (name + std::to_string(static_cast<int>(type)));
      RandomVision{.family = name, .type = type}.write(file);
      const Vision vision(gguf::Reader(file), RandomVision().text_width);
      const ImageTile tile = random_tile(vision.settings(), 1);
      const auto encode = [&](Backend& backend) {
        const std::unique_ptr<ImageEncoder> encoder = vision.load(backend);
        for (const std::unique_ptr<ImageEncoding> encoding = encoder->start(tile);;) {
          if (std::optional<Rows> rows = encoding->advance()) return std::move(*rows);
        }
      };
      ReferenceBackend reference;
      const Rows expected = encode(reference);
      ASSERT_EQ(expected.count(), vision.layout().positions(tile));
      EXPECT_TRUE(std::ranges::all_of(expected.data, [](float value) { return std::isfinite(value); }));
      for (const Isa isa : kAllIsas) {
        if (!isa_available(isa)) continue;
        CpuBackend backend(cpu::kernels_for(isa), 2);
        EXPECT_TRUE(SameBits(encode(backend).data, expected.data)) << name << " on " << isa_name(isa);
      }
    }
  }
}

}  // namespace
}  // namespace hunch::test
