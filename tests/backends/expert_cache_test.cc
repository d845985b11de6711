// Experts that are read on demand.

#include <list>

#include "backends/random_driver.h"
#include "support/families.h"

namespace hunch::test {
namespace {

constexpr uint64_t kAmple = 1 << 30;

bool has_experts(const Graph& graph) {
  return std::ranges::any_of(graph.ops(), [](const Op& op) { return std::holds_alternative<op::Experts>(op.kind); });
}

// Turns a llama into a mixture.
void add_random_experts(gguf::Metadata& keys, std::vector<gguf::TensorInfo>& tensors, int experts, int used) {
  keys.set_u32("llama.expert_used_count", used);
  std::vector<gguf::TensorInfo> routers;
  for (gguf::TensorInfo& tensor : tensors) {
    if (tensor.name.find(".ffn_") == std::string::npos || tensor.shape.size() < 2) continue;
    const std::string stem = tensor.name.substr(0, tensor.name.rfind('.'));
    if (stem.ends_with("ffn_gate"))
      routers.push_back({stem + "_inp.weight", TensorType::f32, {tensor.width(), experts}});
    tensor.name = stem + "_exps.weight";
    tensor.shape.push_back(experts);
  }
  tensors.insert(tensors.end(), routers.begin(), routers.end());
}

TEST(ExpertCache, EveryMixtureHasTheSameBitsWithAnyRoom) {
  int mixtures = 0;
  for (const Family& each : families()) {
    SCOPED_TRACE(each.name);
    const OpenModel model(each.model);
    if (!has_experts(model.all_layers())) continue;
    const Graph graph = model->layers(0, 3);
    PlainDecoder plain(graph);
    for (const uint64_t bytes : {uint64_t{0}, uint64_t{60'000}, kAmple}) {
      CpuBackend backend(cpu::kernels_for(best_isa()), 1 + mixtures % 3, {}, bytes);
      const std::unique_ptr<Stage> stage = backend.compile(graph);
      drive(*stage, plain, 20, 5);
      EXPECT_GT(stage->expert_use().misses, 0);
    }
    ++mixtures;
  }
  EXPECT_GE(mixtures, 8);
}

// A llama with many experts, of two sizes.
class OnDemand : public testing::Test {
 protected:
  static constexpr int kExperts = 40;
  static constexpr int kLayers = 3;

  static void add_experts(gguf::Metadata& keys, std::vector<gguf::TensorInfo>& tensors) {
    add_random_experts(keys, tensors, kExperts, 3);
    for (gguf::TensorInfo& tensor : tensors) {
      if (tensor.name.starts_with("blk.0.") && tensor.shape.size() == 3) tensor.type = TensorType::f16;
    }
  }

  std::unique_ptr<Stage> open(uint64_t bytes) {
    return backends_.emplace_back(cpu::kernels_for(best_isa()), 2, CacheTypes(), bytes).compile(model_.all_layers());
  }

  testing::AssertionResult Agrees(Stage& stage, int count) {
    const std::vector<Token> tokens = random_tokens(random_, count);
    for (Stage* each : {&stage, resident_.get()}) each->release(0);
    return SameBits(prefill(stage, 0, 0, tokens).data, prefill(*resident_, 0, 0, tokens).data);
  }

  Random random_{1};
  const OpenModel model_{{.layers = kLayers, .edit = add_experts}};
  CpuBackend whole_{cpu::kernels_for(best_isa()), 1};
  const std::unique_ptr<Stage> resident_ = whole_.compile(model_.all_layers());
  std::list<CpuBackend> backends_;
};

TEST_F(OnDemand, APromptReadsEachExpertOnceHoweverSmallTheCache) {
  for (const uint64_t bytes : {uint64_t{0}, uint64_t{1} << 20, uint64_t{5} << 20}) {
    const std::unique_ptr<Stage> stage = open(bytes);
    ASSERT_TRUE(Agrees(*stage, 200));
    const ExpertUse use = stage->expert_use();
    EXPECT_EQ(use.misses, use.uses);
    EXPECT_THAT(use.misses, testing::AllOf(testing::Gt(kExperts), testing::Le(kLayers * kExperts)));
    for (const int count : {1, 90, 2, 7}) ASSERT_TRUE(Agrees(*stage, count));
  }
}

TEST_F(OnDemand, AnAmpleCacheMissesOnlyAtFirstUse) {
  const std::unique_ptr<Stage> stage = open(kAmple);
  const std::vector<Token> tokens = random_tokens(random_, 30);
  prefill(*stage, 0, 0, tokens);
  const ExpertUse first = stage->expert_use();
  prefill(*stage, 1, 0, tokens);
  EXPECT_EQ(stage->expert_use().uses, 2 * first.uses);
  EXPECT_EQ(stage->expert_use().misses, first.misses);
}

TEST_F(OnDemand, ExpertsInUseOutlastTheSweepOfAPrompt) {
  const std::unique_ptr<Stage> stage = open(3 << 20);
  const auto repeat = [&] {
    const uint64_t before = stage->expert_use().misses;
    stage->release(1);
    prefill(*stage, 1, 0, Path{7});
    return stage->expert_use().misses - before;
  };
  EXPECT_EQ(repeat(), 3 * kLayers);
  for (int i = 0; i < 100; ++i) EXPECT_EQ(repeat(), 0);
  ASSERT_TRUE(Agrees(*stage, 30));
  EXPECT_EQ(repeat(), 0);
}

TEST_F(OnDemand, LentMemoryIsUsedAndGivenBack) {
  constexpr uint64_t kOwn = 1 << 20;
  const std::unique_ptr<Stage> stage = open(kOwn);
  for (int round = 0; round < 30; ++round) {
    const uint64_t lent = round % 3 == 0 ? 0 : random_.below(8 << 20);
    backends_.back().lend_memory(lent);
    EXPECT_LE(stage->expert_use().cached_bytes, kOwn + lent);
    ASSERT_TRUE(Agrees(*stage, random_.between(1, 20)));
    EXPECT_LE(stage->expert_use().cached_bytes, kOwn + lent);
  }
  backends_.back().lend_memory(kAmple);
  ASSERT_TRUE(Agrees(*stage, 100));
  EXPECT_GT(stage->expert_use().cached_bytes, 3 * kOwn);
}

TEST_F(OnDemand, TheNextLayersExpertsAreReadAheadAndStagesShareThem) {
  std::unique_ptr<Stage> stage = open(2 << 20);
  for (int i = 0; i < 20; ++i) ASSERT_TRUE(Agrees(*stage, 1));
  const ExpertUse use = stage->expert_use();
  EXPECT_GT(use.guessed, 0);
  stage = backends_.back().compile(model_.all_layers());
  EXPECT_EQ(stage->expert_use().cached_bytes, use.cached_bytes);
  ASSERT_TRUE(Agrees(*stage, 9));
}

TEST_F(OnDemand, AChangedFileFailsEveryPassThatMisses) {
  const std::unique_ptr<Stage> stage = open(kAmple);
  const Rows before = prefill(*stage, 0, 0, Path{7});
  const std::filesystem::path file = model_.file().tensors()[0].file->path();
  resize_file(file, file_size(file) / 2);
  const std::vector<Token> tokens = random_tokens(random_, 50);
  for (int attempt = 0; attempt < 2; ++attempt) {
    EXPECT_THAT([&] { prefill(*stage, 1, 0, tokens); }, FailsWith("has changed since it was opened"));
    stage->release(1);
  }
  EXPECT_TRUE(SameBits(prefill(*stage, 1, 0, Path{7}).data, before.data));
}

TEST(ExpertCache, LargeMatricesComeInSlicesAndNarrowedOnesAreConverted) {
  const auto two_experts = [](gguf::Metadata& keys, std::vector<gguf::TensorInfo>& tensors) {
    add_random_experts(keys, tensors, 2, 1);
  };
  const OpenModel model({.layers = 1, .hidden = 32 * 257, .edit = two_experts});
  for (const gguf::Reader& file : {model.file(), model.file().narrowed()}) {
    const Graph graph = open_architecture(file)->layers(0, 1);
    CpuBackend whole(cpu::kernels_for(best_isa()), 1), paged(cpu::kernels_for(best_isa()), 3, {}, 0);
    const Path tokens = {1, 2, 3, 4, 5, 6, 7, 8};
    EXPECT_TRUE(
        SameBits(prefill(*paged.compile(graph), 0, 0, tokens).data, prefill(*whole.compile(graph), 0, 0, tokens).data));
  }
}

}  // namespace
}  // namespace hunch::test
