// Every family through the whole engine: trees, batches, prefixes and stages change no bit of a reply.

#include "support/families.h"

#include "api/speculator_choice.h"
#include "ring/cluster.h"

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
    const Taps taps = draft_models_in_use(model, options).taps(model);
    return {
        stages.empty() ? model.parts().architecture->compile(*backend, taps)
                       : cluster.coordinate(stages, {.layers = layers}, options),
        byte_table(),
        std::move(speculator),
        {.context = kContext, .prefill_rows = 37, .prefix_bytes = 1 << 26, .windows = {.threshold = 0, .depth = 3}}};
  }

 private:
  TempDir folder_;

 public:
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

TEST(Mtp, DraftsByDefaultAloneAndAcrossStagesAndAfterAReusedPrefix) {
  for (const std::vector<int>& layers : {std::vector<int>{}, {3, 3}, {1, 3, 2}}) {
    SCOPED_TRACE(testing::PrintToString(layers));
    Machines machines(family("qwen35"));
    EXPECT_TRUE(draft_models_in_use(machines.model, {}).mtp);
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
