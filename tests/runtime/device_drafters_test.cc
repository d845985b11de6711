// Every kind of neural drafter, through an engine whose target is on a device.

#include "hunch/engine.h"
#include "hunch/info.h"
#include "support/families.h"
#include "support/files.h"

#ifdef HUNCH_HAS_GGML
namespace hunch::test {
namespace {

class DraftersBesideADevice : public testing::Test {
 protected:
  template <class Spec>
  std::filesystem::path written(const Spec& spec) {
    std::filesystem::path file = folder / std::to_string(++files);
    spec.write(file);
    return file;
  }

  // Checks that the drafter drafts and the target stays on the device. Returns the log.
  static std::string run(const Model& target, const std::string& drafter, EngineOptions options) {
    std::string log;
    options.threads = 1;
    options.device = {.name = "ggml-cpu", .log = [&](std::string_view line) { log += line; }};
    options.drafters = std::vector{drafter};
    options.tree_size = 4;
    options.draft_passes = 2;
    Engine engine(target, options);
    const Reply reply = engine.generate({.prompt = std::vector<Token>(20, 'a'),
                                         .sampling = {.logit_bias = {{RandomModel::kVocabulary - 1, -1e6f}}},
                                         .max_tokens = 8});
    EXPECT_EQ(reply.tokens.size(), 8) << drafter;
    EXPECT_GT(reply.timings.draft_n, 0) << drafter;
    EXPECT_EQ(engine.status().device, "ggml-cpu") << drafter;
    return log;
  }

  const TempDir folder;
  int files = 0;
  const Model qwen{written(family("qwen3"))};
};

TEST_F(DraftersBesideADevice, RunOnIt) {
  const auto on_device = testing::Not(testing::HasSubstr("on the CPU"));
  for (const RandomDrafter& spec :
       {RandomDrafter(), RandomDrafter{.is_dspark = true}, RandomDrafter{.is_dflash2 = true}})
    EXPECT_THAT(run(qwen, "block", {.block_model = BlockModel(written(spec))}), on_device);
  EXPECT_THAT(run(qwen, "eagle3", {.block_model = BlockModel(written(RandomEagle()))}), on_device);
  EXPECT_THAT(run(qwen, "model", {.draft_model = Model(written(family("gemma3")))}), on_device);
  EXPECT_THAT(
      run(Model(written(family("gemma4_small"))), "assistant", {.block_model = BlockModel(written(RandomAssistant()))}),
      on_device);
  for (const char* name : {"qwen35", "qwen35moe"}) EXPECT_THAT(run(Model(written(family(name))), "mtp", {}), on_device);
}

TEST_F(DraftersBesideADevice, RunOnTheCpuWithANoticeIfItLacksTheirKernels) {
  const DeviceOptions device{.name = "ggml-cpu"};
  for (const char* name : {"lfm2", "deepseek2", "nemotron_h"}) {
    const Model draft(written(family(name)));
    EXPECT_THAT(run(qwen, "model", {.draft_model = draft}),
                testing::HasSubstr("The drafter runs on the CPU, since ggml-cpu has no kernels for"));
    EXPECT_EQ(describe(qwen, {.device = device, .draft_model = draft}).placement,
              describe(qwen, {.device = device}).placement);
  }
}

}  // namespace
}  // namespace hunch::test
#endif
