// Drafters that load by themselves: finding and fetching them, taking them up in a running engine, and giving them up.

#include <future>

#include "hub/fixture.h"
#include "hub/mock_hub.h"
#include "hunch/hunch.h"
#include "support/families.h"

namespace hunch::test::searches {
namespace {

using hunch::Reply;  // and not the mock hub's
using hunch::Request;
using testing::HasSubstr;

class DrafterSearches : public HubFixture {
 protected:
  DrafterSearches() {
    options.endpoint = server.url();
    options.offline = false;
    create_directories(dir / "models");
  }
  ~DrafterSearches() override { open_gate(); }

  template <class Spec>
  std::filesystem::path put(const std::string& name, const Spec& spec) {
    spec.write(dir / "models" / name);
    return dir / "models" / name;
  }
  template <class Spec>
  void publish(const std::string& name, const Spec& spec) {
    spec.write(dir / "made");
    server.files[name] = contents(dir / "made");
  }
  Model from_hub() {
    publish("m-Q8_0.gguf", kTarget);
    return Model(resolve_model("owner/repo", options));
  }

  // The hub answers no request for a drafter until the gate opens.
  void close_gate() {
    server.tamper = [opened = gate.get_future().share()](const MockHub::Request& request, MockHub::Reply&) {
      if (request.path.find("/dflash-") != std::string::npos) opened.wait();
    };
  }
  void open_gate() {
    if (!std::exchange(is_gate_open, true)) gate.set_value();
  }

  // Every pass asks the neural drafter, so that no test depends on a clock.
  EngineOptions with_drafter(const Model& target, EngineOptions engine = {}) {
    engine.threads = 1;
    engine.tree_size = 4;
    engine.draft_passes = 1;
    engine.tuning_folder = dir / "tuning";
    line = add_default_drafter(engine, target, options);
    search = engine.drafter_search;
    return engine;
  }
  std::string settle() {
    notices.clear();
    search->wait({.on_notice = reporter.on_notice});
    return notices;
  }

  static Request asking(uint64_t seed, int prompt = 20, int tokens = 32) {
    Random random(1);
    std::vector<Token> text(prompt);
    for (Token& token : text) token = random.below(256);
    return {.prompt = text,
            .sampling = {.temperature = 1, .top_k = 0, .logit_bias = {{RandomModel::kVocabulary - 1, -1e6f}}},
            .seed = seed,
            .max_tokens = tokens,
            .top_logprobs = 2};
  }
  // Compares the reply with the plain one, and returns the neural drafter that the engine had, if any.
  static std::string check(const Reply& reply, const Model& target, const Request& asked) {
    const Reply plain = Engine(target, {.threads = 1, .drafters = std::vector<std::string>()}).generate(asked);
    EXPECT_EQ(reply.tokens, plain.tokens);
    EXPECT_TRUE(reply.top_logprobs == plain.top_logprobs);
    const DrafterShare& last = reply.timings.drafters.back();
    return last.drafted > 0 && (last.name == "block" || last.name == "mtp") ? last.name : "";
  }
  static std::string drafter_in(Engine& engine, const Model& target, const Request& asked) {
    return check(engine.generate(asked), target, asked);
  }

  const RandomModel kTarget{.layers = 3, .width = 64, .hidden = 32, .context = 4096};
  MockHub server;
  std::promise<void> gate;
  bool is_gate_open = false;
  std::string line;
  std::shared_ptr<DrafterSearch> search;
};

TEST_F(DrafterSearches, TheFirstFileBesideTheModelThatFitsIsTaken) {
  const Model target(put("m-Q8_0.gguf", kTarget));
  write_file(dir / "models/mtp-m-Q8_0.gguf", "rubbish");
  put("dspark-m-Q8_0.gguf", RandomDrafter{.width = 96});
  const std::filesystem::path good = put("dflash-m-Q8_0.gguf", RandomDrafter());
  put("eagle3-other-Q8_0.gguf", RandomDrafter());
  Engine engine(target, with_drafter(target, {.drafters = std::vector<std::string>{"block"}}));
  EXPECT_EQ(line, "Drafting with " + good.string());
  EXPECT_THAT(settle(), testing::AllOf(testing::Not(HasSubstr("mtp-")), HasSubstr("its width is 96")));
  EXPECT_EQ(drafter_in(engine, target, asking(1)), "block");
  EXPECT_EQ(drafter_choices(target).size(), 3);
  EXPECT_THAT(drafter_choices(target)[0].trouble, HasSubstr("is not a GGUF file"));
  EXPECT_FALSE(with_drafter(target, {.drafters = std::vector<std::string>{"suffix", "model"}}).block_model);
  EXPECT_FALSE(with_drafter(target, {.memory_budget = 1 << 20}).block_model);
  EXPECT_THAT(line, HasSubstr("there is no memory left for it"));
  EXPECT_THAT(server.take_requests(), testing::IsEmpty());
}

TEST_F(DrafterSearches, ACheckpointsFolderMayHoldOneToo) {
  model.save(dir / "models");
  const std::filesystem::path beside = put("dflash-any.gguf", RandomDrafter());
  EXPECT_EQ(drafter_choices(Model(resolve((dir / "models").string()))).at(0).name, beside);
}

TEST_F(DrafterSearches, ADownloadHoldsUpNoReplyAndIsTakenUpWhenTheEngineIsIdle) {
  publish("dflash-m-Q8_0.gguf", RandomDrafter());
  publish("dflash-m-F16.gguf", RandomDrafter{.type = gguf::TensorType::f16});
  const Model target = from_hub();
  close_gate();
  Engine engine(target, with_drafter(target, {.drafters = std::vector<std::string>{"suffix", "block"},
                                              .cache_folder = dir / "prefixes"}));
  EXPECT_THAT(line, HasSubstr("Fetching the drafter owner/repo:dflash-m-Q8_0.gguf in the background: about 0 MB"));
  EXPECT_THAT(engine.generate(asking(1, 200)).timings.missing_drafter, HasSubstr("no answer yet"));

  const RequestId running = engine.submit(asking(2));
  engine.step();
  open_gate();
  settle();
  while (engine.step()) {
  }
  EXPECT_EQ(check(engine.take_reply(running).value(), target, asking(2)), "");
  const uint64_t passes = engine.status().passes;
  const Reply later = engine.generate(asking(3, 200));
  EXPECT_EQ(check(later, target, asking(3, 200)), "block");
  EXPECT_GE(later.timings.cache_n, 192) << "from the disk, into the new layers";
  EXPECT_EQ(later.timings.missing_drafter, "");
  EXPECT_GT(engine.status().passes, passes);
  EXPECT_THAT(settle(), HasSubstr("Drafting with owner/repo:dflash-m-Q8_0.gguf"));

  server.take_requests();
  EXPECT_TRUE(with_drafter(Model(resolve_model("owner/repo", options))).block_model);
  EXPECT_THAT(server.take_requests(), testing::IsEmpty());
  for (const StoredModel& stored : list_models(options)) {
    if (stored.name == "owner/repo:Q8_0") remove_model(stored, options);
  }
  EXPECT_EQ(resolve("owner/repo:Q8_0").filename(), "m-Q8_0.gguf") << "and not the drafter that is left";
}

TEST_F(DrafterSearches, EveryKindIsJudgedByItsHeaderAndTakenUp) {
  publish("m-Q8_0.gguf", family("gemma4_small"));
  publish("mtp-m-Q8_0.gguf", RandomAssistant());
  publish("dflash-m-Q8_0.gguf", RandomDrafter{.is_dflash2 = true});
  publish("eagle3-m-Q8_0.gguf", RandomEagle());
  const Model target(resolve_model("owner/repo", options));
  Engine engine(target, with_drafter(target, {.cache_folder = dir / "prefixes"}));
  std::vector<std::string> kinds;
  for (int seed = 0; seed < 7; ++seed) {
    settle();
    const Reply reply = engine.generate(asking(seed, 100));
    check(reply, target, asking(seed, 100));
    kinds.push_back(reply.timings.drafters.back().name);
  }
  EXPECT_THAT(kinds, testing::ElementsAre("assistant", "assistant", "assistant", "block", "block", "block", "eagle3"));
}

TEST_F(DrafterSearches, ALongCachedTextIsNotDroppedUntilWaitingHasCostAsMuch) {
  publish("dflash-m-Q8_0.gguf", RandomDrafter());
  const Model target = from_hub();
  close_gate();
  Engine engine(target, with_drafter(target));
  engine.generate(asking(1, 1100, 1));
  open_gate();
  settle();
  EXPECT_EQ(engine.generate(asking(2, 1100)).timings.cache_n, 1099);
  const Reply later = engine.generate(asking(3, 1100, 4));
  EXPECT_EQ(later.timings.cache_n, 0);
  EXPECT_EQ(later.timings.drafters.back().name, "block");
}

TEST_F(DrafterSearches, OneThatDoesNotFitIsNotDownloadedNorTriedAgainAtOnce) {
  publish("dspark-m-Q8_0.gguf", RandomDrafter{.width = 96});
  publish("dflash-m-Q8_0.gguf", RandomDrafter());
  const Model target = from_hub();
  with_drafter(target);
  EXPECT_THAT(settle(), testing::AllOf(HasSubstr("was not downloaded: the drafter does not match the model"),
                                       HasSubstr("Fetching the drafter owner/repo:dflash-m-Q8_0.gguf")));
  EXPECT_THAT(files_ending(options.hub_cache, "dspark-m-Q8_0.gguf"), testing::IsEmpty());
  server.take_requests();
  with_drafter(target);
  EXPECT_EQ(line, "Drafting with owner/repo:dflash-m-Q8_0.gguf");
  EXPECT_THAT(server.take_requests(), testing::IsEmpty());
}

TEST_F(DrafterSearches, TheDiskMustHoldIt) {
  publish("dflash-m-Q8_0.gguf", RandomDrafter());
  server.files.begin()->second.resize(1 << 20);
  server.tamper = [](const MockHub::Request& request, MockHub::Reply& reply) {
    const size_t at =
        request.path.find("/tree/") != std::string::npos ? reply.body.rfind("1048576") : std::string::npos;
    if (at != std::string::npos) reply.body.replace(at, 7, "4000000000000");
  };
  const Model target = from_hub();
  with_drafter(target, {.checks_memory = false});
  EXPECT_THAT(line, HasSubstr("about 4000.0 GB"));
  EXPECT_THAT(settle(), HasSubstr("MB free"));
  EXPECT_THAT(files_ending(options.hub_cache, ".incomplete"), testing::IsEmpty());
}

TEST_F(DrafterSearches, AnotherProgramsDownloadIsLookedUpOnceAtItsOwnCommit) {
  publish("dflash-m-Q8_0.gguf", RandomDrafter());
  const Model target = from_hub();
  remove_all(options.cache);
  server.tamper = [](const MockHub::Request& request, MockHub::Reply& reply) {
    if (request.path.ends_with("/main")) reply.body = R"({"sha": ")" + std::string(40, 'b') + "\"}";
  };
  Engine engine(target, with_drafter(target));
  EXPECT_THAT(settle(), HasSubstr("Fetching the drafter owner/repo:dflash-m-Q8_0.gguf"));
  EXPECT_EQ(engine.generate(asking(1)).timings.drafters.back().name, "block");
  EXPECT_EQ(contents(options.hub_cache / "models--owner--repo/refs/main"), server.commit);
}

// Qwen3-4B's shape, with very thin layers.
void pass_for_qwen3(gguf::Metadata& keys, std::vector<gguf::TensorInfo>& tensors) {
  const auto entries = keys.entries();
  for (const auto& [key, value] : entries) {
    if (key.starts_with("llama.")) keys.set("qwen3" + key.substr(key.find('.')), value);
  }
  keys.set_string("general.architecture", "qwen3");
  for (gguf::TensorInfo& tensor : tensors) {
    if (tensor.name.find("attn_") != std::string::npos && tensor.shape.size() == 2)
      tensor.shape[tensor.name.ends_with("output.weight") ? 0 : 1] = 32;
  }
  for (int layer = 0; layer < 36; ++layer) {
    for (const char kind : {'q', 'k'})
      tensors.push_back({fmt::format("blk.{}.attn_{}_norm.weight", layer, kind), gguf::TensorType::f32, {32}});
  }
}

TEST_F(DrafterSearches, APublishedDrafterThatIsRefusedPassesToTheNext) {
  const Model target(
      put("Qwen3-4B.gguf",
          RandomModel{.layers = 36, .width = 2560, .heads = 1, .kv_heads = 1, .hidden = 32, .edit = pass_for_qwen3}));
  server.repository = "z-lab/Qwen3-4B-DFlash-b16";
  publish("any.gguf", RandomDrafter{.width = 2560, .taps = {3}});
  server.tamper = [](const MockHub::Request& request, MockHub::Reply& reply) {
    if (request.path.find("deepseek-ai") != std::string::npos) reply = {403, "", {{"X-Error-Code", "GatedRepo"}}};
  };
  EngineOptions chosen = with_drafter(target, {.checks_memory = false});
  EXPECT_EQ(line, "Fetching the drafter deepseek-ai/dspark_qwen3_4b_block7 in the background: about 2.8 GB");
  EXPECT_THAT(settle(), testing::AllOf(HasSubstr("is gated"), HasSubstr("DFlash-b16 in the background: 10 MB")));
  EXPECT_EQ(add_default_drafter(chosen, target, options), "Drafting with " + server.repository);
  EXPECT_TRUE(chosen.block_model);
  EXPECT_EQ(paired_draft_model(target), std::nullopt) << "it is no whole model";
}

TEST_F(DrafterSearches, TooFewAcceptedDraftsBringTheNextChoiceAndAreRemembered) {
  const Model target(put("m.gguf", family("qwen35")));
  const std::string next = put("dflash-m.gguf", RandomDrafter());
  Engine(target, with_drafter(target)).generate(asking(9, 20, 200));
  EXPECT_EQ(settle(), "") << "one reply is no evidence, however long";
  search.reset();
  remove_all(dir / "tuning");

  Engine engine(target, with_drafter(target));
  for (const int seed : {1, 2, 3}) EXPECT_EQ(engine.generate(asking(seed)).timings.drafters.back().name, "mtp");
  EXPECT_EQ(
      settle(),
      fmt::format("Too few drafts of the model's own prediction head are accepted, so it gives way to {}\n", next));
  const Reply reply = engine.generate(asking(4));
  check(reply, target, asking(4));
  EXPECT_EQ(reply.timings.drafters.back().name, "block");

  EXPECT_TRUE(with_drafter(target).block_model);
  EXPECT_THAT(drafter_choices(target, {.tuning_folder = dir / "tuning"}, options).at(0).trouble, HasSubstr("too few"));
  for (const std::filesystem::path& record : std::filesystem::directory_iterator(dir / "tuning/drafters"))
    last_write_time(record, last_write_time(record) - std::chrono::days(8));
  EXPECT_FALSE(with_drafter(target).block_model) << "the verdict has lapsed";
}

TEST_F(DrafterSearches, EvidenceAddsUpOverShortRuns) {
  const Model target(put("m.gguf", kTarget));
  const std::string first = put("dspark-m.gguf", RandomDrafter{.is_dspark = true});
  const std::string second = put("dflash-m.gguf", RandomDrafter{.taps = {1, 2}});
  for (const int run : {0, 1, 2, 3, 4, 5, 6}) {
    Engine(target, with_drafter(target)).generate(asking(run, 20, 40));
    EXPECT_EQ(line, "Drafting with " + (run < 3 || run == 6 ? first : second)) << run;
    EXPECT_EQ(settle().find("there is no other drafter") != std::string::npos, run == 5);
    search.reset();
  }
}

TEST_F(DrafterSearches, ADrafterThatWasNamedStaysWithANotice) {
  const Model target(put("m.gguf", kTarget));
  put("dflash-m.gguf", RandomDrafter());
  Engine poor(target, with_drafter(target, {.block_model = BlockModel(put("mine", RandomDrafter{.taps = {2}}))}));
  for (const int seed : {1, 2, 3, 4}) poor.generate(asking(seed));
  EXPECT_THAT(settle(), testing::MatchesRegex("Too few drafts of [^\n]*mine [^\n]*It stays, since it was named\n"));

  Engine sound(target, with_drafter(target, {.draft_model = target}));
  for (const int seed : {1, 2, 3, 4, 5, 6}) {
    Request asked = asking(seed);
    asked.sampling.temperature = 0;
    sound.generate(asked);
  }
  EXPECT_EQ(settle(), "");
}

TEST_F(DrafterSearches, OneThatCannotBeLoadedDoesNotKeepTheModelFromRunning) {
  const Model target(put("m.gguf", kTarget));
  const std::filesystem::path first = put("dspark-m.gguf", RandomDrafter{.is_dspark = true});
  put("dflash-m.gguf", RandomDrafter());
  const EngineOptions chosen = with_drafter(target);
  resize_file(first, 100);
  Engine engine(target, chosen);
  EXPECT_THAT(settle(), HasSubstr("has changed since it was opened"));
  const Reply reply = engine.generate(asking(1));
  check(reply, target, asking(1));
  EXPECT_EQ(reply.timings.drafters.back().name, "block");
}

TEST_F(DrafterSearches, AContextThatWasAskedForAndFitsIsKept) {
  constexpr int kContext = 1 << 16;
  const Model target(put("m-Q8_0.gguf", kTarget));
  put("dflash-m-Q8_0.gguf", RandomDrafter());
  const uint64_t needed = describe(target, {.context = kContext}).memory.total();
  const EngineOptions tight = with_drafter(target, {.context = kContext, .memory_budget = needed + (1 << 20)});
  EXPECT_FALSE(tight.block_model);
  EXPECT_EQ(Engine(target, tight).context(), kContext);
  EXPECT_TRUE(with_drafter(target, {.context = kContext, .memory_budget = needed + (2U << 30)}).block_model);
}

TEST_F(DrafterSearches, AContextThatMemoryLimitsLeavesRoomForTheAwaitedDrafter) {
  publish("dflash-m-Q8_0.gguf", RandomDrafter());
  const Model target = from_hub();
  close_gate();
  Engine engine(target, with_drafter(target, {.context = 1 << 20, .memory_budget = 100 << 20}));
  const int context = engine.context();
  EXPECT_LT(context, 1 << 20);
  open_gate();
  settle();
  EXPECT_EQ(engine.generate(asking(1)).timings.drafters.back().name, "block");
  EXPECT_EQ(engine.context(), context);
}

}  // namespace
}  // namespace hunch::test::searches
