// The families that see, with random encoders, through the whole engine.

#include "hunch/hunch.h"
#include "ring/cluster.h"
#include "support/families.h"

namespace hunch::test {
namespace {

class EachSeer : public testing::TestWithParam<std::string> {
 protected:
  Model open(uint64_t encoder_seed) const {
    const std::string& name = GetParam();
    const RandomModel text = name == "smolvlm" ? RandomModel{.layers = kLayers, .width = 64} : family(name);
    const std::filesystem::path projector = folder / ("encoder" + std::to_string(encoder_seed));
    if (!exists(folder / "m")) text.write(folder / "m");
    RandomVision{.family = name.substr(0, name.find('_')), .text_width = text.width, .seed = encoder_seed}.write(
        projector);
    Modelfile modelfile;
    modelfile.projector = projector;
    return {folder / "m", HubOptions(), Reporter(), modelfile};
  }

  // Two tiles, of which the second depends on `picture`.
  Request about(uint64_t picture, std::string_view question = "What do these two pictures have in common?") const {
    Request asked = request("Here are two pictures, one after the other:", 12, 0.8f, 1);
    for (const uint64_t seed : {uint64_t{0}, picture}) {
      const ImageTile tile = random_tile(model.parts().vision->settings(), seed);
      asked.images.push_back({static_cast<int>(asked.prompt.size()), std::make_shared<ImageTile>(tile)});
      asked.prompt.resize(asked.prompt.size() + model.parts().vision->layout().positions(tile), 256);
      asked.prompt.push_back('\n');
    }
    std::ranges::copy(bytes(question), std::back_inserter(asked.prompt));
    return asked;
  }

  Reply plain(const Request& asked) const {
    return Engine(model, {.threads = 1, .prefill_rows = 512, .drafters = std::vector<std::string>()}).generate(asked);
  }

  TempDir folder;
  Model model = open(1);
};
INSTANTIATE_TEST_SUITE_P(, EachSeer, testing::Values("smolvlm", "gemma3", "gemma4_moe", "gemma4_small", "qwen35"),
                         [](const auto& each) { return each.param; });

TEST_P(EachSeer, DraftersBatchesChunksThreadsAndPausesChangeNothing) {
  const std::vector<Request> requests = {about(1), about(2), about(1, "Which is larger?"), request("No picture", 30)};
  std::vector<Reply> expected(requests.size());
  std::ranges::transform(requests, expected.begin(), [&](const Request& asked) { return plain(asked); });
  EXPECT_FALSE(expected[0].top_logprobs[0] == expected[1].top_logprobs[0]);
  for (const int prefill_rows : {5, 0}) {
    Engine engine(
        model, {.threads = 2, .prefill_rows = prefill_rows, .draft_model = model, .tree_size = 4, .draft_passes = 2});
    std::vector<RequestId> ids(requests.size());
    std::ranges::transform(requests, ids.begin(), [&](const Request& asked) { return engine.submit(asked); });
    while (engine.status().passes < (prefill_rows == 0 ? 3 : 15) && engine.step()) {
    }
    engine.share_memory(0, true);
    engine.share_memory(UINT64_MAX, false);
    while (engine.step()) {
    }
    for (size_t i = 0; i < ids.size(); ++i) {
      const Reply reply = engine.take_reply(ids[i]).value();
      expect_same(reply, expected[i]);
      EXPECT_GT(i < 3 && prefill_rows == 0 ? reply.timings.draft_n : 1, 0);
    }
  }
}

TEST_P(EachSeer, ADrafterThatReadsHiddenStatesGoesOnAfterAPicture) {
  const std::string& name = GetParam();
  const std::string drafter = name == "qwen35"    ? "mtp"
                              : name == "smolvlm" ? "block"
                              : name == "gemma3"  ? "eagle3"
                                                  : "assistant";
  if (drafter == "block") RandomDrafter().write(folder / "d");
  if (drafter == "eagle3") RandomEagle().write(folder / "d");
  if (drafter == "assistant") RandomAssistant().write(folder / "d");
  EngineOptions options{.threads = 1, .drafters = std::vector{drafter}, .tree_size = 4, .draft_passes = 2};
  options.prefix_cache_bytes = 1 << 26;
  if (drafter != "mtp") options.block_model = BlockModel(folder / "d");
  Engine engine(model, options);
  for (const Request& asked : {about(1), about(1, "Which is larger?")}) {
    const Reply reply = engine.generate(asked);
    expect_same(reply, plain(asked));
    EXPECT_GT(reply.timings.draft_n, 0);
    EXPECT_EQ(reply.timings.cache_n > asked.images[1].position, reply.timings.encoded_n == 0);
  }
}

TEST_P(EachSeer, TheCacheFolderKnowsPicturesAndTheirEncoder) {
  const EngineOptions options{.threads = 1, .cache_folder = folder / "cache"};
  const auto after_restart = [&](const Model& seer, const Request& asked) {
    Engine engine(seer, options);
    Reply reply = engine.generate(asked);
    engine.save();
    return reply;
  };
  const std::string question(64, '?');
  EXPECT_EQ(after_restart(model, about(1, question)).timings.encoded_n, 2);
  const Request again = about(1, question + " And now?");
  const Reply reply = after_restart(model, again);
  expect_same(reply, plain(again));
  EXPECT_EQ(reply.timings.encoded_n, 0);

  const Reply other_picture = after_restart(model, about(2, question));
  expect_same(other_picture, plain(about(2, question)));
  EXPECT_LE(other_picture.timings.cache_n, again.images[1].position);

  const Model other_encoder = open(2);
  EXPECT_LE(after_restart(other_encoder, again).timings.cache_n, again.images[0].position);
  const Request text = request(std::string(140, 't'), 1);
  after_restart(Model(folder / "m"), text);
  EXPECT_GE(after_restart(other_encoder, text).timings.cache_n, 128);
}

TEST_P(EachSeer, StagesAndALossChangeNothing) {
  const Vision& vision = *model.parts().vision;
  const std::unique_ptr<Backend> backend = BackendChoice({.threads = 1}).open();
  Cluster cluster(model);
  for (const int stage : {1, 2}) cluster.start(stage);
  Scheduler scheduler(
      cluster.coordinate({1, 2}, {.layers = {1, 1, 4}}), byte_table(),
      pinned(3, [](const Query& query) { return Tokens{query[query.size() - 1] % 256}; }),
      {.context = kContext, .prefill_rows = 23, .windows = {.threshold = 0, .depth = 3}}, {},
      {.layout = vision.layout(), .check = [](const ImageTile&) {}, .load = [&] { return vision.load(*backend); }});
  const SequenceId first = scheduler.submit(about(1)), second = scheduler.submit(about(2));
  while (scheduler.status().passes < 5 && scheduler.step()) {
  }
  cluster.start(1);
  for (const Stopwatch running; scheduler.step();) ASSERT_LT(running.milliseconds(), kHangMs);
  expect_same(scheduler.take_reply(first).value(), plain(about(1)));
  expect_same(scheduler.take_reply(second).value(), plain(about(2)));
}

TEST_P(EachSeer, ABudgetWithoutRoomForTheEncoderRefusesOnlyImages) {
  EngineOptions options{.threads = 1, .context = 256};
  options.memory_budget = describe(model, options).memory.total();
  EXPECT_EQ(Engine(model, options).generate(about(1)).timings.encoded_n, 2);
  --*options.memory_budget;
  EXPECT_LT(describe(model, options).memory.total(), *options.memory_budget);
  Engine engine(model, options);
  EXPECT_THAT([&] { engine.check(about(1)); }, FailsWith("the memory budget has no room"));
  EXPECT_EQ(engine.generate(request("text", 3)).tokens.size(), 3);
}

}  // namespace
}  // namespace hunch::test
