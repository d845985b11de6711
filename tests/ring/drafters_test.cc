// EAGLE-3, DFlash2 and Gemma 4's assistant through the whole engine. A mix-up of sequences, positions or taps leaves
// the reply right, so the guesses are checked too: against those after a fresh reading of the same text.

#include "hunch/features.h"
#include "ring/cluster.h"
#include "sampling/top_k.h"
#include "support/families.h"

namespace hunch::test {
namespace {

using TensorList = std::vector<gguf::TensorInfo>;

struct Pairing {
  std::string name;
  std::string target;  // a family
  std::function<void(const std::filesystem::path&)> write;
  std::vector<int> layers;  // of each machine

  friend std::ostream& operator<<(std::ostream& out, const Pairing& pairing) { return out << pairing.name; }
};

std::vector<Pairing> pairings() {
  const auto writer = [](auto drafter) {
    return [drafter](const std::filesystem::path& path) { drafter.write(path); };
  };
  return {
      {"eagle3", "qwen3", writer(RandomEagle()), {2, 2, 2}},
      {"eagle3_after_per_layer_inputs", "gemma4_small", writer(RandomEagle()), {1, 1, 4}},
      {"dflash2", "qwen35", writer(RandomDrafter{.taps = {0, 4}, .is_dflash2 = true}), {3, 3}},
      {"assistant", "gemma4_small", writer(RandomAssistant()), {2, 4}},
      {"assistant_with_keys_on_two_stages", "gemma4_moe", writer(RandomAssistant{.has_centroids = false}), {2, 3, 1}}};
}

Request request_of_length(int length, float temperature = 0) {
  Random random(1);
  std::string text(length, ' ');
  for (char& letter : text) letter = static_cast<char>(random.between('a', 'z'));
  return request(text, 14, temperature, length);
}

// A request, and the trees that were verified for it.
class Watched {
 public:
  explicit Watched(Request plain) : asked(std::move(plain)), text_(asked.prompt) {}

  Request watching() {
    Request copy = asked;
    copy.on_token = [this](const TokenEvent& event) { text_.push_back(event.token); };
    copy.on_tree = [this](std::span<const DraftNode> tree) { trees_[text_].assign(tree.begin(), tree.end()); };
    return copy;
  }

  // Whether, down the likeliest path of each tree, a node's first child is the drafter's best guess. Counts the nodes
  // by their depth.
  bool guessed_afresh(const Model& model, const BlockModel& draft, std::map<size_t, int>& counts) const {
    for (const auto& [context, tree] : trees_) {
      Tokens path;
      for (int parent = 0, node = 1; node < tree.size(); ++node) {
        if (tree[node].parent != parent) continue;
        path.push_back(tree[node].token);
        parent = node;
      }
      const std::vector<BlockRow> rows = draft_block(model, draft, context, path, {.threads = 1});
      for (size_t depth = 0; depth < path.size(); ++counts[depth++]) {
        if (top_k(rows[depth].logits, 1).at(0).token != path[depth]) return false;
      }
    }
    return !trees_.empty();
  }

  const Request asked;

 private:
  Tokens text_;
  std::map<Tokens, std::vector<DraftNode>> trees_;  // by context
};

class DrafterBench {
 protected:
  explicit DrafterBench(const Pairing& pairing)
      : model((family(pairing.target).write(folder / "m"), folder / "m")),
        draft((pairing.write(folder / "d"), folder / "d")) {}

  Scheduler scheduler(const std::vector<int>& layers, int windows, const std::optional<ArchiveOptions>& archive = {}) {
    const EngineOptions options{.block_model = draft};
    const std::unique_ptr<NeuralDrafter> neural = neural_drafter_for(model, options);
    std::vector<int> stages;
    for (int stage = 1; stage < layers.size(); ++stage) cluster.start(stages.emplace_back(stage));
    return {stages.empty() ? model.parts().architecture->compile(*backend, neural->taps())
                           : cluster.coordinate(stages, {.layers = layers}, options),
            byte_table(),
            Speculator({}, neural->load(*backend), {.nodes = 12, .passes = 3, .uses_raw_priors = true}),
            {.context = kContext,
             .prefill_rows = 37,
             .prefix_bytes = 1 << 26,
             .windows = {.threshold = 0, .depth = windows}},
            archive};
  }

  TempDir folder;
  Model model;
  BlockModel draft;
  Cluster cluster{model};
  std::unique_ptr<Backend> backend = BackendChoice({.threads = 1}).make_for(model);
  std::map<size_t, int> checked;  // guesses, by depth
};

class EachDrafter : public testing::TestWithParam<Pairing>, protected DrafterBench {
 protected:
  EachDrafter() : DrafterBench(GetParam()) {}
};
INSTANTIATE_TEST_SUITE_P(, EachDrafter, testing::ValuesIn(pairings()), testing::PrintToStringParamName());

TEST_P(EachDrafter, GuessesAndRepliesAreTheSameInABatchAfterAPrefixAndOverStages) {
  for (const std::vector<int>& layers : {std::vector<int>{}, GetParam().layers}) {
    SCOPED_TRACE(testing::PrintToString(layers));
    Scheduler engine = scheduler(layers, 1);
    Request first = request_of_length(70);
    first.max_tokens = 1;
    generate(engine, first);
    std::map<SequenceId, std::unique_ptr<Watched>> requests;
    for (Request asked : {request_of_length(75), request_of_length(110, 0.8f), request("A", 14)}) {
      auto watched = std::make_unique<Watched>(std::move(asked));
      const SequenceId id = engine.submit(watched->watching());
      requests[id] = std::move(watched);
    }
    for (const Stopwatch running; engine.step();) ASSERT_LT(running.milliseconds(), kHangMs);
    for (const auto& [id, watched] : requests) {
      const Reply reply = engine.take_reply(id).value();
      expect_same(reply, plain_reply(model, watched->asked));
      EXPECT_EQ(reply.timings.cache_n > 60, watched->asked.prompt.size() > 1);
      EXPECT_TRUE(watched->guessed_afresh(model, draft, checked)) << watched->asked.prompt.size();
    }
  }
  EXPECT_GE(checked[0], 20);
  EXPECT_GE(checked[1], 10);
}

TEST_P(EachDrafter, DraftsInFlightAndALostStageChangeNoReply) {
  cluster.network.set_weather([](ring::Call, bool, const std::string&) { return 0.2; });
  Scheduler engine = scheduler(GetParam().layers, 3);
  std::map<SequenceId, Request> requests;
  for (const int length : {9, 12}) {
    Request asked = request_of_length(length, 1);
    asked.max_tokens = 70;
    requests[engine.submit(asked)] = asked;
  }
  while (engine.status().passes < 20 && engine.step()) {
  }
  cluster.start(1);
  for (const Stopwatch running; engine.step();) ASSERT_LT(running.milliseconds(), kHangMs);
  int accepted = 0;
  for (const auto& [id, asked] : requests) {
    const Reply reply = engine.take_reply(id).value();
    expect_same(reply, plain_reply(model, asked));
    accepted += reply.timings.draft_n_accepted;
  }
  EXPECT_GT(accepted, 0) << "of so many guesses, some are right by chance";
}

TEST_P(EachDrafter, AnEngineNamesItAndCountsItsMemory) {
  const std::string kind = GetParam().name.substr(0, GetParam().name.find('_'));
  const std::string name = kind == "dflash2" ? "block" : kind;
  const EngineOptions options{
      .threads = 1, .drafters = std::vector{name}, .block_model = draft, .tree_size = 4, .draft_passes = 2};
  Engine engine(model, options);
  const Reply reply = engine.generate(request_of_length(20));
  ASSERT_EQ(reply.timings.drafters.size(), 1);
  EXPECT_EQ(reply.timings.drafters[0].name, name);
  EXPECT_GT(reply.timings.drafters[0].drafted, 0);
  const MemoryNeeds with = describe(model, options).memory;
  const MemoryNeeds without = describe(model, {.drafters = std::vector<std::string>()}).memory;
  EXPECT_GT(with.weights, without.weights + std::filesystem::file_size(folder / "d") / 2);
  EXPECT_GT(with.cache, without.cache);
}

class AssistantOnDisk : public testing::Test, protected DrafterBench {
 protected:
  AssistantOnDisk() : DrafterBench(pairings()[3]) {}

  // In an engine of its own.
  bool guesses_afresh(int length, int restored) {
    Scheduler engine = scheduler({}, 1, ArchiveOptions{folder / "cache", 1 << 30, 1, RandomModel::kVocabulary});
    Watched watched(request_of_length(length));
    const Reply reply = generate(engine, watched.watching());
    engine.save();
    expect_same(reply, plain_reply(model, watched.asked));
    EXPECT_EQ(reply.timings.cache_n, restored);
    return watched.guessed_afresh(model, draft, checked);
  }
};

TEST_F(AssistantOnDisk, ItsCacheComesBackWithTheModels) {
  EXPECT_TRUE(guesses_afresh(140, 0));
  EXPECT_TRUE(guesses_afresh(140, 132));
  EXPECT_TRUE(guesses_afresh(200, 132));
  EXPECT_TRUE(guesses_afresh(201, 192));
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder / "cache")) {
    if (entry.path().filename().string().starts_with("drafter-")) std::filesystem::resize_file(entry, 30);
  }
  EXPECT_FALSE(guesses_afresh(220, 193)) << "it drafts from the rest, and the reply is right";
}

TEST(StepDrafters, EagleReadsALongPromptFromItsStart) {
  const TempDir folder;
  RandomModel{.layers = 2, .width = 64, .hidden = 32, .context = 2048}.write(folder / "m");
  RandomEagle{.inputs = {1, 2}}.write(folder / "d");
  Engine engine(Model(folder / "m"), {.threads = 1, .block_model = BlockModel(folder / "d"), .draft_passes = 0});
  engine.generate(request_of_length(1100));
  const std::vector<Statistic> statistics = engine.drafter_statistics().at("eagle3");
  EXPECT_GT(std::ranges::find(statistics, "tokens read", &Statistic::name)->value, 1100 - 32);
}

TEST(StepDrafters, WhatDoesNotFitIsRefusedByName) {
  const TempDir folder;
  int files = 0;
  const auto check = [&](const char* target, const auto& drafter, const std::string& expected) {
    const std::filesystem::path path = folder / std::to_string(++files);
    drafter.write(path);
    family(target).write(folder / target);
    EXPECT_THAT([&] { check_block_model(Model(folder / target), BlockModel(path)); }, FailsWith(expected));
  };
  const auto setting = [](const std::string& key, uint32_t value) {
    return [=](gguf::Metadata& keys, TensorList&) { keys.set_u32(key, value); };
  };
  const auto reshaping = [](const std::string& name, const std::vector<int64_t>& shape) {
    return [=](gguf::Metadata&, TensorList& tensors) {
      std::erase_if(tensors, [&](const gguf::TensorInfo& tensor) { return tensor.name == name; });
      if (!shape.empty()) tensors.push_back({name, gguf::TensorType::f32, shape});
    };
  };
  check("qwen3", RandomEagle{.inputs = {1, 7}}, "a tapped layer must be from 0 to 5");
  check("qwen3", RandomEagle{.inputs = {0, 2}}, "the input of layer 0");
  check("qwen3", RandomEagle{.edit = setting("eagle3.vocab_size", 32000)}, "its vocabulary is 32000, and must be 258");
  check("qwen3", RandomEagle{.edit = setting("eagle3.target_hidden_size", 96)}, "its target's width is 96");
  check("qwen3", RandomEagle{.edit = setting("eagle3.logit_scale", 2)}, "logit_scale is not supported");
  check("qwen3", RandomEagle{.edit = reshaping("fc.weight", {128, 64})},
        "its width of all taps is 128, and must be 192");
  check("qwen3", RandomEagle{.edit = reshaping("d2t", {})}, "its head's number of rows is 100");
  check("qwen3", RandomEagle{.edit = reshaping("enc.output_norm.weight", {192})}, "which hunch does not know");
  check("gemma3", RandomAssistant(), "it needs a Gemma 4");
  const char* gemma = "gemma4_moe";
  check(gemma, RandomAssistant{.edit = setting("gemma4-assistant.embedding_length_out", 96)}, "target's width is 96");
  check(gemma, RandomAssistant{.edit = setting("gemma4-assistant.attention.key_length", 64)}, "width of a head is 64");
  check(gemma, RandomAssistant{.edit = setting("gemma4-assistant.centroids_used", 4)}, "centroids_used");
  check(gemma, RandomAssistant{.edit = reshaping("centroids.weight", {32, 4})}, "4 centroids for 3 groups");
  check(gemma, RandomAssistant{.edit = reshaping("output_groups.weight", {32, 258})}, "no stack of matrices");
  check(gemma, RandomAssistant{.edit = reshaping("blk.0.attn_k.weight", {32, 32})}, "which hunch does not know");

  RandomEagle().write(folder / "d");
  const Model model(folder / "qwen3");
  const BlockModel eagle(folder / "d");
  EXPECT_THAT([&] { return Model(folder / "d"); }, FailsWith("give it to `block_model`"));
  EXPECT_THAT([&] { return Engine(model, {.block_model = eagle, .plain_tree = PlainTree()}); },
              FailsWith("needs a block drafter"));
  EXPECT_THAT([&] { return Engine(model, {.drafters = std::vector<std::string>{"assistant"}, .block_model = eagle}); },
              FailsWith("needs the file of a Gemma 4 assistant"));
}

}  // namespace
}  // namespace hunch::test
