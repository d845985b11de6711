// Each op by itself, against the reference.

#include <numeric>
#include <set>

#include "conformance/backends.h"
#include "graph/logits.h"
#include "sampling/top_k.h"

namespace hunch::test {
namespace {

HUNCH_FOR_EACH_BACKEND(Ops);

constexpr int kOpWidth = 64;

// A chain of 13 certain nodes, with a tree of 8 after it. That is no size for which a device has a graph of its own.
std::vector<Node> chain_and_tree() {
  std::vector<Node> nodes = chain(0, 13);
  for (Node& node : nodes) node.wants_output = node.id % 3 == 0;
  for (const NodeId parent : {12, 12, 13, 15, 14, 15, 18, 12})
    nodes.push_back({std::ssize(nodes), parent, parent != 14});
  return nodes;
}

testing::AssertionResult Conforms(Backend& backend, const Graph& graph, const Agreement& agree, CacheTypes types = {},
                                  Values input = {}) {
  const std::vector<Node> nodes = chain_and_tree();
  const Segment segment{0, nodes, 13};
  Random random(7);
  for (size_t row = 0; row < nodes.size(); ++row) input.tokens.push_back(random.below(20));
  for (const Op& op : graph.ops()) {
    const auto* named = std::get_if<op::Input>(&op.kind);
    const int width = named != nullptr ? graph.shape(op.result).width : 0;
    if (named != nullptr) input.blocks.try_emplace(named->name, Rows{width, random.normals(nodes.size() * width)});
  }
  return AllAgree(agree, backend.compile(graph)->extend({&segment, 1}, input).get(),
                  ReferenceBackend(types).compile(graph)->extend({&segment, 1}, input).get());
}

class Tensors {
 public:
  explicit Tensors(const TempDir& folder) : folder_(folder) {}

  gguf::Tensor operator()(int width, int rows = 1, float scale = 1, TensorType type = TensorType::f32) {
    return stored(folder_, std::to_string(++count_), type, width, random_.normals(size_t{1} * width * rows, scale));
  }
  gguf::Tensor stack(int width, int rows, int experts) {
    gguf::Tensor tensor = (*this)(width, rows * experts, 0.125f, TensorType::f16);
    tensor.shape = {width, rows, experts};
    tensor.name = "blk.0.experts";
    return tensor;
  }

 private:
  const TempDir& folder_;
  Random random_{3};
  int count_ = 0;
};

TEST_P(Ops, LinearAndEmbedTakeEveryTensorType) {
  constexpr int kInputs = 256;
  const auto backend = open_backend(backend_name);
  const bool is_slow = is_software(backend_name);  // it takes seconds to compile each type's shaders
  for (const TensorType type : is_slow ? std::vector{TensorType::q4_k, TensorType::nvfp4} : all_types()) {
    Graph g;
    gguf::Tensor weight = stored(folder, "w", type, kInputs, random.normals(size_t{kInputs} * 64));
    weight.factor = 0.5f;
    g.output("rows", g.embed(weight));
    g.output("products", g.select_rows(g.linear(g.input("x", kInputs), weight)));
    // bf16 has 8 bits, and so rounds less than a byte does.
    const bool is_coarse = gguf::format_of(type).block_weights > 1 || type == TensorType::bf16;
    const double error = std::sqrt(std::pow(half_error(kInputs), 2) + (is_coarse ? std::pow(kByteError, 2) : 0));
    EXPECT_TRUE(Conforms(*backend, g, agreement(backend_name, error))) << gguf::type_name(type);
  }
}

TEST_P(Ops, ElementwiseOpsAndRearrangements) {
  Tensors tensor(folder);
  Graph g;
  const Value x = g.input("x", kOpWidth), y = g.input("y", kOpWidth);
  g.output("same", x);
  g.output("norm", g.rms_norm(x, tensor(kOpWidth), 1e-5f));
  g.output("head norm", g.head_norm(x, tensor(16), 16, 0.1f));
  g.output("bare norm", g.head_norm(x, {}, 32, 1e-6f));
  for (const Activation kind : {Activation::silu, Activation::gelu, Activation::sigmoid, Activation::clamped_silu,
                                Activation::relu, Activation::identity, Activation::gelu_erf})
    g.output(fmt::format("gate {}", static_cast<int>(kind)), g.gate(g.scale(x, 4), g.scale(y, 4), kind));
  g.output("one gate", g.gate(g.columns(x, {5, 1}), y, Activation::sigmoid));
  g.output("cap", g.soft_cap(x, 1.5f));
  g.output("sum", g.add(x, y));
  g.output("columns", g.columns(x, {3, 5, 16}, 4));
  g.output("concat", g.concat({x, g.columns(y, {8, 8}), y}));
  g.output("merged", g.merge_rows(x, g.select_rows(y)));
  g.output("rope", g.rope(x, {32, {1, 0.3, 0.05, 0}}));
  g.output("halves", g.rope(g.select_rows(x), {16, {1, 0.5, 0.2, 0.1, 0.05, 0.02, 0.01, 0.001}, true, 1.2}));
  EXPECT_TRUE(Conforms(*open_backend(backend_name), g, agreement(backend_name, half_error(1))));
}

TEST_P(Ops, BiasesPartsAndGatedFfns) {
  Tensors tensor(folder);
  Graph g;
  const Value x = g.input("x", kOpWidth);
  const gguf::Tensor matrix = tensor(kOpWidth, 96, 0.125f, TensorType::f16);
  g.output("bias", g.linear(x, matrix, tensor(96)));
  g.output("part", g.linear_part(x, matrix, 41));
  g.output("ffn", g.gated_ffn(x, matrix, tensor(kOpWidth, 96, 0.125f), tensor(96, kOpWidth), Activation::gelu));
  EXPECT_TRUE(Conforms(*open_backend(backend_name), g, agreement(backend_name, half_error(96), 3)));
}

TEST_P(Ops, AttentionWithEachReachScoringAndCacheType) {
  Tensors tensor(folder);
  Graph g;
  const Value q = g.input("q", 4 * kOpWidth), k = g.input("k", 2 * kOpWidth), v = g.input("v", 2 * kOpWidth);
  const Cache full = g.kv_write(k, v, 2), sliding = g.kv_write(v, k, 2, 5);
  g.output("plain", g.attention(q, full, 4));
  g.output("selected", g.attention(g.select_rows(q), full, 4, {.window = 2}));
  g.output("sliding", g.attention(q, sliding, 4, {.window = 5}, {.scale = 0.2f}));
  g.output("sinks", g.attention(q, full, 4, {}, {.growth = 0.5f, .growth_period = 4, .sinks = tensor(4, 1, 2)}));
  for (const CacheTypes types : std::span(kAllCacheTypes).first(3)) {
    // Queries are rounded to bytes if the keys are quantised.
    const double error = std::hypot(half_error(kOpWidth), types.keys != CacheType::f16 ? kByteError : 0,
                                    types.keys == CacheType::q4_0 ? kNibbleError : 0);
    EXPECT_TRUE(Conforms(*open_backend(backend_name, types), g, agreement(backend_name, error, 2), types));
  }
}

// The scores are an input, so that rounding cannot choose other experts.
TEST_P(Ops, ExpertsOnTheDeviceAndInRam) {
  constexpr int kExperts = 6, kHiddenWidth = 32;
  Tensors tensor(folder);
  Graph g;
  const Value x = g.input("x", kOpWidth), scores = g.input("scores", kExperts);
  const auto up = [&] {
    return ExpertStack{tensor.stack(kOpWidth, kHiddenWidth, kExperts), 0, kHiddenWidth, tensor(kHiddenWidth, kExperts)};
  };
  const ExpertStack down{tensor.stack(kHiddenWidth, kOpWidth, kExperts), 0, kOpWidth, {}, tensor(kExperts)};
  const gguf::Tensor joint = tensor.stack(kOpWidth, 2 * kHiddenWidth, kExperts);
  const Routing sigmoid{.score = Routing::Score::sigmoid, .scale = 2.5f};
  g.output("ungated", g.experts(x, scores, {up(), {}, down, 2, Activation::relu, sigmoid}));
  g.output("apart", g.experts(x, scores, {up(), up(), down, 3, Activation::clamped_silu}));
  g.output(
      "joint",
      g.experts(x, scores,
                {{joint, 0, kHiddenWidth}, ExpertStack{joint, kHiddenWidth, kHiddenWidth}, down, 1, Activation::silu}));
  g.output("selected", g.experts(g.select_rows(x), g.select_rows(scores), {up(), up(), down, 2, Activation::gelu}));
  EXPECT_TRUE(Conforms(*open_backend(backend_name), g, agreement(backend_name, half_error(kOpWidth), 3)));

  // Only hunch's own kernels give the reference's bits, and only they know a limit.
  g.output("limited", g.experts(x, scores, {up(), up(), down, 2, Activation::silu, {}, 0.5f}));
  const auto backend = open_backend(backend_name, {}, 1);
  auto sharing = backend->compile(g);
  EXPECT_TRUE(Conforms(*backend, g, SameBits));
  sharing.reset();
  EXPECT_TRUE(Conforms(*backend, g, SameBits));
}

TEST_P(Ops, MatricesThatTheDeviceCannotMultiplyGiveTheReferencesBits) {
  if (!is_ggml(backend_name)) return;
  constexpr int kSide = 256;
  for (const TensorType type : {TensorType::q4_k, TensorType::f16}) {
    std::string log;
    const auto backend = ggml_backend_type().open({.name = backend_name,
                                                   .threads = 2,
                                                   .log = [&](std::string_view line) { log += line; },
                                                   .isa = best_isa(),
                                                   .lacking_type = type});
    Tensors tensor(folder);
    const gguf::Tensor matrix = tensor(kSide, kSide, 0.125f, type);
    gguf::Tensor stack = tensor(kSide, 20, 0.125f, type);
    stack.shape = {kSide, 1, 20};
    Graph g;
    const Value x = g.input("x", kSide);
    g.output("bias", g.linear(x, matrix, tensor(kSide)));
    g.output("part", g.linear_part(g.select_rows(x), matrix, 41));
    g.output("ffn", g.gated_ffn(x, tensor(kSide, kSide), matrix, matrix));
    g.output("picked", g.picked_linear(x, stack));
    EXPECT_TRUE(Conforms(*backend, g, SameBits)) << gguf::type_name(type);
    EXPECT_EQ(log.find("cannot run products with") != std::string::npos, backend_name != "ggml-cpu") << log;
  }
}

TEST_P(Ops, DeltaNetAlongAChainAndATree) {
  constexpr StateShape kShape{.key_heads = 2, .heads = 4, .width = 32, .taps = 4};
  Tensors tensor(folder);
  Graph g;
  // From a head that forgets nothing to one that forgets all.
  const gguf::Tensor rates = stored(folder, "rates", TensorType::f32, 4, {-0.01f, -0.3f, -1, -60});
  g.output("y", g.delta_net(g.input("x", kShape.channels), g.input("decays", 4), g.input("strengths", 4),
                            {kShape, tensor(4, kShape.channels), rates, tensor(4), 1e-6f}));
  EXPECT_TRUE(Conforms(*open_backend(backend_name), g, agreement(backend_name, half_error(32), 3)));
}

TEST_P(Ops, AShortlistHasTheBestOfEachRow) {
  constexpr int kVocabulary = 3000, kRows = 11;
  Graph g;
  g.output(kLogits, g.scale(g.input("x", kVocabulary), 2));
  const Rows x{kVocabulary, random.normals(size_t{kVocabulary} * kRows)};
  const auto backend = open_backend(backend_name);
  const auto stage = backend->compile(g);
  const Logits logits(stage->extend({}, {.blocks = {{"x", x}}, .shortlist = Logits::kShortlist}).get());
  ASSERT_EQ(logits.count(), kRows);
  for (int row = 0; row < kRows; ++row) {
    const Scores scores = logits.best(row);
    if (backend_name == "ggml-cpu") {
      EXPECT_EQ(scores.values.size(), Logits::kShortlist);
    }
    const std::vector<Logit> best = top_k(scores.values, Logits::kShortlist),
                             expected = top_k(x.row(row), Logits::kShortlist);
    for (int rank = 0; rank < Logits::kShortlist; ++rank) {
      EXPECT_EQ(best[rank].value, 2 * expected[rank].value);
      EXPECT_EQ(best[rank].value, 2 * x.row(row)[scores.token(best[rank].token)]);
    }
    EXPECT_EQ(logits.row(row).back(), 2 * x.row(row).back());
  }
}

}  // namespace
}  // namespace hunch::test
