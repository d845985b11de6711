// What a stage of a ring needs of a back end: passes that can be given up, and weights that go when they are not used.

#include <thread>

#include "backends/fixture.h"

namespace hunch::test {
namespace {

class Abandon : public testing::Test {
 protected:
  Values extend_unless(const std::atomic<bool>& flag, const Segment& segment, std::vector<Token> tokens) {
    return stage_->extend_unless(flag, {&segment, 1}, {.tokens = std::move(tokens)});
  }

  Random random_{1};
  const OpenModel model_{{.layers = 4}};
  CpuBackend backend_{cpu::kernels_for(best_isa()), 2};
  const std::unique_ptr<LocalStage> stage_ = backend_.compile_local(model_.all_layers());
  const std::unique_ptr<Stage> undisturbed_ = backend_.compile(model_.all_layers());
};

TEST_F(Abandon, ASkippedPassReadsNoInputButIsCheckedAndMakesItsNodes) {
  const std::atomic<bool> always = true;
  EXPECT_TRUE(extend_unless(always, {0, chain(0, 70), 66}, {}).blocks.empty());
  const std::vector<Node> child = {{70, 69, true}};
  EXPECT_THAT([&] { extend_unless(always, {.sequence = 0, .nodes = child, .certain = 0, .start = 3}, {}); },
              FailsWith("starts at 70"));
  EXPECT_TRUE(extend_unless(always, {0, child, 0}, {}).blocks.empty());
  stage_->commit(0, 70);
  stage_->fork(0, 1, 71);
  stage_->release(0);
  stage_->release(1);
  EXPECT_EQ(stage_->cache_use().bytes, 0);
}

TEST_F(Abandon, APassThatIsGivenUpAtAnyMomentHarmsNothingElse) {
  const std::vector<Token> prompt = random_tokens(random_, 40);
  prefill(*stage_, 0, 0, prompt);
  prefill(*undisturbed_, 0, 0, prompt);
  for (int round = 0; round < 200; ++round) {
    SCOPED_TRACE(round);
    const std::vector<Token> tokens = random_tokens(random_, 60);
    const std::vector<Node> nodes = chain(100, 60);
    const Segment segment{1, nodes, random_.below(61)};
    for (Stage* stage : {static_cast<Stage*>(stage_.get()), undisturbed_.get()}) stage->fork(0, 1, 40);
    const Rows whole = extend(*undisturbed_, segment, {.tokens = tokens});

    std::atomic<bool> flag = false;
    std::thread canceller([&flag, wait = std::chrono::microseconds(random_.below(1 << random_.below(12)))] {
      std::this_thread::sleep_for(wait);
      flag = true;
    });
    const Values output = extend_unless(flag, segment, tokens);
    canceller.join();
    if (!output.blocks.empty()) {
      ASSERT_TRUE(SameBits(output.blocks.at(kHidden).data, whole.data));
    }

    stage_->truncate(1, 40);
    ASSERT_TRUE(SameBits(prefill(*stage_, 1, 0, std::span(tokens).first(3)).data,
                         std::span(whole.data).first(size_t{3} * whole.width)));
  }
}

TEST(WeightStore, AMatrixIsSharedWhileHeldAndFreedAfterwards) {
  const OpenModel model({});
  const gguf::Tensor& tensor = *model.file().find("blk.0.ffn_up.weight");
  cpu::ThreadPool pool(1);
  cpu::WeightStore store(cpu::kernels_for(best_isa()));
  const cpu::PackedMatrix* matrix = &store.request(tensor);
  cpu::WeightStore::Hold first = store.load(pool);
  EXPECT_EQ(&store.request(tensor), matrix);
  cpu::WeightStore::Hold second = store.load(pool);

  const std::weak_ptr<const void> watched = first.at(0);
  first.clear();
  EXPECT_FALSE(watched.expired());
  second.clear();
  EXPECT_TRUE(watched.expired());
}

TEST(WeightStore, AStageOutlivesTheOneThatLoadedItsWeightsAndFreedOnesLoadAgain) {
  const OpenModel model({});
  CpuBackend backend(cpu::kernels_for(best_isa()), 1);
  const std::vector<Token> tokens = {1, 2, 3};
  std::unique_ptr<Stage> stage = backend.compile(model.all_layers());
  const Rows expected = prefill(*stage, 0, 0, tokens);
  stage = backend.compile(model.all_layers());
  EXPECT_TRUE(SameBits(prefill(*stage, 0, 0, tokens).data, expected.data));
  stage.reset();
  EXPECT_TRUE(SameBits(prefill(*backend.compile(model.all_layers()), 0, 0, tokens).data, expected.data));
}

}  // namespace
}  // namespace hunch::test
