// The real coordinator, workers and scheduler give one machine's bits, whatever the network does. A seed fixes the
// set-up, and the threads' timing varies from run to run.

#include <numeric>
#include <set>

#include "distributed/ring/wire.h"
#include "ring/cluster.h"
#include "speculate/drafters/model_drafter.h"
#include "speculate/drafters/ngram_drafter.h"
#include "speculate/drafters/recycle_drafter.h"

namespace hunch::test {
namespace {

using ring::Call;

constexpr int kSpare = 9;

bool is_cancel(Call call, bool is_from_dialler, const std::string& message) {
  return call == Call::control && is_from_dialler && ring::read_order(message).has_cancel();
}

class RingExactness : public testing::Test {
 protected:
  static EngineOptions random_isa(Random& random) {
    std::vector<Isa> isas;
    std::ranges::copy_if(kAllIsas, std::back_inserter(isas), isa_available);
    return {.isa = isas[random.below(static_cast<int>(isas.size()))]};
  }

  static std::vector<int> random_cuts(Random& random, int machines) {
    std::vector<int> counts(machines, 1);
    for (int layer = machines; layer < kLayers; ++layer) ++counts[random.below(machines)];
    return counts;
  }

  static WindowPolicy random_policy(Random& random) {
    return {.threshold = random.one_in(2) ? 0 : random.below(5) / 4.0,
            .split_probability = random.one_in(2) ? 0 : random.below(11) / 10.0,
            .width = random.one_in(2) ? WindowPolicy::kMaxWidth : random.between(1, 8),
            .depth = random.one_in(4) ? std::nullopt : std::optional(1 << random.below(7))};
  }

  // Cancels are early, late or lost.
  FakeNetwork::Weather random_weather(uint64_t seed) {
    Random random(seed);
    const int slowest_cancel = 1 << random.below(14);
    const int slowest = 1 << random.between(8, 12);
    return [=, this](Call call, bool is_from_dialler, const std::string& message) mutable -> std::optional<double> {
      count_skipped(call, is_from_dialler, message);
      if (!is_cancel(call, is_from_dialler, message)) return call == Call::control ? 0 : random.below(slowest) / 1e3;
      if (random.one_in(5)) return std::nullopt;
      return random.below(slowest_cancel) / 1e3;
    };
  }

  void count_skipped(Call call, bool is_from_dialler, const std::string& message) {
    if (call != Call::answers || is_from_dialler) return;
    const std::optional<ring::Pass> answer = ring::read_answer(message, 64);
    skipped_ += answer && answer->is_skipped ? 1 : 0;
  }

  // The model drafts for itself from a short window, so it is often right and often wrong.
  Speculator drafters(Random& random) {
    std::vector<std::unique_ptr<Drafter>> tables;
    tables.push_back(std::make_unique<NgramDrafter>(2, 4096));
    tables.push_back(std::make_unique<RecycleDrafter>());
    return Speculator(std::move(tables),
                      std::make_unique<ModelDrafter>(model_.parts().architecture->compile(*draft_backend_),
                                                     ModelDrafter::Config{kVocabulary, 48, 1}),
                      {.nodes = random.one_in(4) ? std::nullopt : std::optional(random.between(1, 9)),
                       .passes = random.one_in(3) ? std::nullopt : std::optional(random.between(1, 3))});
  }

  TempDir folder_;
  Model model_ = small_model(folder_ / "m");
  std::unique_ptr<Backend> draft_backend_ = BackendChoice({.threads = 1}).make_for(model_);
  std::atomic<int> skipped_ = 0;
};

TEST_F(RingExactness, NoLayoutOrTimingOrLossChangesAReply) {
  std::set<size_t> sizes;
  int breaks = 0;
  int reused = 0;
  for (uint64_t seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    Cluster cluster(model_);
    cluster.network.set_weather(random_weather(seed));
    std::vector<int> stages(random.between(1, 3));
    std::iota(stages.begin(), stages.end(), 1);
    for (const int stage : stages) cluster.start(stage, random_isa(random));
    StageOptions options;
    if (!random.one_in(4)) options.layers = random_cuts(random, static_cast<int>(stages.size()) + 1);
    if (random.one_in(3)) {
      cluster.start(kSpare, random_isa(random));
      options.spares = {Cluster::address(kSpare)};
    }
    LanguageModel target = cluster.coordinate(stages, options, random_isa(random));
    const size_t page = target.layers->cache_use().page_bytes;
    Scheduler staged(std::move(target), byte_table(), drafters(random),
                     {.context = kContext,
                      .prefill_rows = random.one_in(2) ? kPrefillRows : 7,
                      .prefix_bytes = 99 * page,
                      .windows = random_policy(random)});

    std::map<SequenceId, Request> requests;
    std::set<SequenceId> cancelled;
    const Stopwatch running;
    for (int left = random.between(2, 5), losses = random.below(3); staged.step() || left > 0;) {
      ASSERT_LT(running.milliseconds(), kHangMs);
      if (left > 0 && random.one_in(20)) {
        Request asked = request("shared start " + std::string(random.below(150), random.one_in(2) ? 'a' : 'b'),
                                random.between(1, 40), random.one_in(2) ? 0 : 0.8f, seed + left--);
        asked.speculate = !random.one_in(6);
        requests[staged.submit(asked)] = asked;
      }
      if (!requests.empty() && cancelled.empty() && random.one_in(60))
        staged.cancel(*cancelled.insert(requests.rbegin()->first).first);
      if (losses > 0 && random.one_in(60)) {
        --losses;
        const int stage = random.between(1, static_cast<int>(stages.size()));
        random.one_in(2) ? cluster.kill(stage) : cluster.start(stage, random_isa(random));
      }
    }
    for (const auto& [id, asked] : requests) {
      const Reply reply = staged.take_reply(id).value();
      const Reply plain = plain_reply(model_, asked);
      if (!cancelled.contains(id)) expect_same(reply, plain);
      EXPECT_TRUE(std::equal(reply.top_logprobs.begin(), reply.top_logprobs.end(), plain.top_logprobs.begin()));
      reused += reply.timings.cache_n > 0 ? 1 : 0;
    }
    for (const StagePlan& plan : cluster.plans) sizes.insert(plan.machines.size());
    breaks += cluster.notices.count("has broken");
    EXPECT_EQ(cluster.notices.count("malformed"), 0) << testing::PrintToString(cluster.notices.lines());
  }
  EXPECT_THAT(sizes, testing::ElementsAre(1, 2, 3, 4));
  EXPECT_GT(skipped_, 50);
  EXPECT_GT(breaks, 10);
  EXPECT_GT(reused, 20);
}

// A skipped chunk of a prompt is committed on the stages, with arbitrary keys and values.
TEST_F(RingExactness, ASkippedPassNeverReachesThePrefixCache) {
  Cluster cluster(model_);
  cluster.start(1);
  cluster.start(2);
  Random random(1);
  LanguageModel target = cluster.coordinate({1, 2}, {.layers = {2, 2, 2}});
  cluster.network.set_weather([this](Call call, bool is_from_dialler, const std::string& message) {
    count_skipped(call, is_from_dialler, message);
    return call == Call::work ? 2 : 0;  // so that cancels overtake
  });
  Scheduler staged(std::move(target), byte_table(), drafters(random),
                   {.context = kContext, .prefill_rows = 24, .windows = {.depth = 64}});
  int reused = 0;
  for (int round = 0; round < 30; ++round) {
    SCOPED_TRACE(round);
    std::string prompt(random.between(60, 200), ' ');
    for (char& letter : prompt) letter = static_cast<char>('a' + random.below(26));
    const SequenceId id = staged.submit(request(prompt, 200));
    const int enough = random.between(1, static_cast<int>(prompt.size()) + 20);
    while (staged.status().requests.at(0).cached_tokens < enough) staged.step();
    staged.step();  // sends another pass
    staged.cancel(id);

    Request next = request(prompt, 4);
    std::ranges::copy(staged.take_reply(id).value().tokens, std::back_inserter(next.prompt));
    next.prompt.push_back('?');
    const Reply reply = generate(staged, next);
    expect_same(reply, plain_reply(model_, next));
    reused += reply.timings.cache_n > 1 ? 1 : 0;
  }
  EXPECT_GT(skipped_, 10);
  EXPECT_GT(reused, 20);
  EXPECT_EQ(cluster.plans.size(), 1);
}

}  // namespace
}  // namespace hunch::test
