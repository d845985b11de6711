// Every family through the whole engine: trees, batches, prefixes and stages change no bit of a reply.

#include "support/families.h"

#include "gguf/writer.h"
#include "ring/cluster.h"
#include "runtime/speculator_choice.h"

namespace hunch::test {
namespace {

Tokens whole_text(const Request& asked, const Reply& reply) {
  Tokens text = asked.prompt;
  text.insert(text.end(), reply.tokens.begin(), reply.tokens.end());
  return text;
}

std::string filler(int length, uint64_t seed) {
  Random random(seed);
  std::string text(length, ' ');
  for (char& letter : text) letter = static_cast<char>(random.between('a', 'z'));
  return text;
}

// On this machine alone, or with stages that hold these numbers of layers.
class Machines {
 public:
  explicit Machines(const RandomModel& spec) : model((spec.write(folder_ / "m"), folder_ / "m")), cluster(model) {}

  Scheduler scheduler(const std::vector<int>& layers, Speculator speculator, const EngineOptions& options = {}) {
    std::vector<int> stages;
    for (int stage = 1; stage < layers.size(); ++stage) cluster.start(stages.emplace_back(stage));
    cluster.network.set_weather([](ring::Call, bool, const std::string&) { return 0.2; });
    const Taps taps = neural_drafter_for(model, options)->taps();
    return {stages.empty() ? model.parts().architecture->compile(*backend, taps)
                           : cluster.coordinate(stages, {.layers = layers}, options),
            byte_table(),
            std::move(speculator),
            {.context = kContext,
             .prefill_rows = 37,
             .prefix_bytes = prefix_bytes,
             .windows = {.threshold = 0, .depth = 3}}};
  }

 private:
  TempDir folder_;

 public:
  size_t prefix_bytes = 1 << 26;
  Model model;
  Cluster cluster;
  std::unique_ptr<Backend> backend = BackendChoice({.threads = 1}).make_for(model);
};

class EachFamily : public testing::TestWithParam<Family> {};
INSTANTIATE_TEST_SUITE_P(, EachFamily, testing::ValuesIn(families()), testing::PrintToStringParamName());

TEST_P(EachFamily, BatchesPrefixesStagesAndALossChangeNothing) {
  for (const std::vector<int>& layers : {std::vector<int>{}, {1, 1, 4}}) {
    SCOPED_TRACE(testing::PrintToString(layers));
    Machines machines(GetParam().model);
    const EngineOptions options{.tree_size = 5, .draft_passes = 2};
    Scheduler scheduler = machines.scheduler(layers, make_speculator(machines.model, options, *machines.backend));
    std::map<SequenceId, Request> requests;
    for (int i = 0; i < 4; ++i) {
      const Request asked = request(filler(70, 0) + filler(10 + 9 * i, i + 1), 24, i % 2 == 0 ? 0 : 0.8f, i);
      requests[scheduler.submit(asked)] = asked;
      for (const uint64_t end = scheduler.status().passes + 3 * i;
           scheduler.status().passes < end && scheduler.step();) {
      }
      if (!layers.empty() && i == 3) machines.cluster.start(1);
    }
    for (const Stopwatch running; scheduler.step();) ASSERT_LT(running.milliseconds(), kHangMs);
    int reused = 0, drafted = 0;
    for (const auto& [id, asked] : requests) {
      const Reply reply = scheduler.take_reply(id).value();
      expect_same(reply, plain_reply(machines.model, asked));
      reused += reply.timings.cache_n;
      drafted += reply.timings.draft_n;
    }
    EXPECT_GE(reused, 2 * 70);
    EXPECT_GT(drafted, 0);
  }
}

// Field fault F4: a recurrent state must not remember a rejected guess.
TEST_P(EachFamily, ARejectionAtEachDepthLeavesNoTrace) {
  constexpr int kDepth = 5;
  for (const std::vector<int>& layers : {std::vector<int>{}, {2, 4}}) {
    Machines machines(GetParam().model);
    const Request asked = request("Copy this class, renaming one method", 36);
    const Reply plain = plain_reply(machines.model, asked);
    const Tokens text = whole_text(asked, plain);
    int wrong_at = 0;
    Scheduler scheduler = machines.scheduler(layers, pinned(kDepth, [&](const Query& query) {
                                               const Token right = query.size() < text.size() ? text[query.size()] : 0;
                                               return Tokens{query.path.size() == wrong_at ? (right + 1) % 256 : right};
                                             }));
    for (; wrong_at <= kDepth; ++wrong_at) {
      const Reply reply = generate(scheduler, asked);
      expect_same(reply, plain);
      EXPECT_EQ(reply.timings.draft_n_accepted > 0, wrong_at > 0) << wrong_at;
    }
  }
}

// Field fault F32: templates drop the thinking of earlier turns, so each prompt parts from the text before it.
TEST_P(EachFamily, OnlyTheChangedTailOfAConversationIsRead) {
  constexpr int kNearTheEnd = 8;
  Machines machines(GetParam().model);
  Scheduler scheduler = machines.scheduler({}, no_drafts());
  const auto reused = [&](const std::string& turns) {
    const Request asked = request(turns + "<think>", 12);
    const Reply reply = generate(scheduler, asked);
    expect_same(reply, plain_reply(machines.model, asked));
    return reply.timings.cache_n;
  };
  std::vector<std::string> conversations = {""};
  for (int turn = 1; turn <= 5; ++turn) {
    const std::string before = conversations.back();
    EXPECT_GE(reused(conversations.emplace_back(before + filler(50, turn))), std::ssize(before) - kNearTheEnd) << turn;
  }
  const std::string edited = conversations[2] + filler(50, 9) + conversations[5].substr(conversations[3].size());
  EXPECT_GE(reused(edited), std::ssize(conversations[2]) - kNearTheEnd);
}

// The answer for a text of a given length is that of a fresh reading of it, however the engine came there.
TEST(LongRope, AReplyThatOutgrowsTheOriginalContextGoesOnAsALongPromptWould) {
  for (const std::vector<int>& layers : {std::vector<int>{}, {2, 4}}) {
    Machines machines(family("phi3"));
    const Request asked = request(filler(42, 1), 16);
    Reply expected{.finish_reason = FinishReason::length};
    for (Request next = request(filler(42, 1), 1); expected.tokens.size() < 16;) {
      const Reply one = plain_reply(machines.model, next);
      next.prompt.push_back(expected.tokens.emplace_back(one.tokens[0]));
      expected.top_logprobs.push_back(one.top_logprobs[0]);
    }
    for (const int nodes : {1, 4, 12}) {
      Machines fresh(family("phi3"));
      Scheduler scheduler = fresh.scheduler(layers, oracle(nodes, whole_text(asked, expected)));
      for (int run = 0; run < 2; ++run) expect_same(generate(scheduler, asked), expected);
    }
  }
}

TEST(LongRope, ShortAndLongTextsShareNoPrefixInMemoryOrOnDisk) {
  const TempDir folder;
  RandomModel spec = family("phi3");
  spec.edit = [edit = spec.edit](gguf::Metadata& keys, std::vector<gguf::TensorInfo>& tensors) {
    edit(keys, tensors);
    keys.set_u32("phi3.rope.scaling.original_context_length", 140);
    keys.erase("phi3.attention.sliding_window");
  };
  spec.write(folder / "m");
  const Model model(folder / "m");
  const EngineOptions options{.threads = 1, .prefix_cache_bytes = 1 << 30, .cache_folder = folder / "cache"};
  const auto reused = [&](Engine& engine, int length) {
    const Request asked = request(filler(length, 1), 6);
    const Reply reply = engine.generate(asked);
    expect_same(reply, plain_reply(model, asked));
    return reply.timings.cache_n;
  };
  {
    Engine engine(model, options);
    EXPECT_EQ(reused(engine, 130), 0);
    engine.save();
    EXPECT_EQ(reused(engine, 150), 0);
    EXPECT_GE(reused(engine, 138), 130);  // more than the whole pages on disk
    engine.save();
  }
  for (const int length : {131, 160}) {
    Engine engine(model, options);
    EXPECT_EQ(reused(engine, length), 128);
  }
}

TEST(Checkpoints, ABusySystemPromptAndALongConversationOutlastManyShortTurns) {
  Machines machines(family("qwen35"));
  const auto stage = machines.model.parts().architecture->compile(*machines.backend).layers;
  machines.prefix_bytes = 8 * stage->cache_use().bytes_for(2);
  Scheduler scheduler = machines.scheduler({}, no_drafts());
  const auto reused = [&](const std::string& text) { return generate(scheduler, request(text, 2)).timings.cache_n; };
  for (int user = 0; user < 20; ++user) {
    const int length = reused(filler(200, 1) + filler(50, user + 2));
    EXPECT_GE(length, user < 2 ? 0 : 200) << user;
  }
  reused(filler(400, 30));
  for (int turn = 0; turn < 6; ++turn) reused(filler(60 + 12 * turn, 31));
  EXPECT_GE(reused(filler(420, 30)), 390);
  EXPECT_GT(scheduler.status().evictions, 20);
}

TEST(Mtp, AHeadInAFileOfItsOwnDraftsAsItDoesInTheModels) {
  const TempDir folder;
  family("qwen35").write(folder / "whole");
  const gguf::Reader whole(folder / "whole");
  for (const bool is_head : {false, true}) {
    std::vector<gguf::TensorInfo> kept;
    for (const gguf::Tensor& tensor : whole.tensors()) {
      if (!tensor.name.starts_with("blk.") || tensor.name.starts_with("blk.6.") == is_head) kept.push_back(tensor);
    }
    gguf::Writer writer(folder / (is_head ? "head" : "body"), whole.metadata(), kept);
    for (const gguf::TensorInfo& tensor : kept) writer.write_bytes(whole.find(tensor.name)->read_bytes());
    writer.commit();
  }
  const auto guesses = [&](const char* file, std::optional<Model> draft) {
    Engine engine(Model(folder / file), {.threads = 1,
                                         .drafters = std::vector<std::string>{"mtp"},
                                         .draft_model = std::move(draft),
                                         .tree_size = 4,
                                         .draft_passes = 2});
    Tokens all;
    Request asked = request("one two three", 12);
    asked.on_tree = [&](std::span<const DraftNode> tree) {
      for (const DraftNode& node : tree) all.push_back(node.token);
    };
    engine.generate(asked);
    return all;
  };
  EXPECT_THAT(guesses("body", Model(folder / "head")),
              testing::AllOf(testing::Not(testing::IsEmpty()), guesses("whole", {})));
  EXPECT_THAT([&] { guesses("body", {}); }, FailsWith("needs a model whose file has"));
  EXPECT_THAT([&] { guesses("head", {}); }, FailsWith("give it to `draft_model`"));
}

TEST(Mtp, DraftsByDefaultAloneAndAcrossStagesAndAfterAReusedPrefix) {
  const std::vector<std::pair<std::string, std::vector<int>>> cases = {
      {"qwen35", {}}, {"qwen35", {3, 3}}, {"qwen35", {1, 3, 2}}, {"qwen4exp", {}}, {"qwen4exp", {1, 3, 2}}};
  for (const auto& [name, layers] : cases) {
    SCOPED_TRACE(name + testing::PrintToString(layers));
    Machines machines(family(name));
    EXPECT_EQ(neural_drafter_for(machines.model, {})->name(), "mtp");
    const EngineOptions options{.drafters = std::vector<std::string>{"mtp"}, .tree_size = 24, .draft_passes = 2};
    Scheduler scheduler =
        machines.scheduler(layers, make_speculator(machines.model, options, *machines.backend), options);
    for (int turn = 0; turn < 2; ++turn) {
      const Request asked = request(filler(60 + 40 * turn, 1), 80, 1, turn);
      const Reply reply = generate(scheduler, asked);
      expect_same(reply, plain_reply(machines.model, asked));
      EXPECT_GT(reply.timings.draft_n_accepted, 0) << "of so many guesses, some are right by chance";
      EXPECT_EQ(reply.timings.cache_n > 0, turn > 0);
    }
  }
}

TEST(Stages, LayersThatShareACacheStayTogether) {
  Machines machines(family("gemma4_small"));
  EXPECT_THAT([&] { machines.scheduler({4, 2}, no_drafts()); }, FailsWith("share"));
}

}  // namespace
}  // namespace hunch::test
