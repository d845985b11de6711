// A block drafter is shown the taps of exactly the committed text, whatever happens to the passes.

#include "hunch/features.h"
#include "ring/cluster.h"

namespace hunch::test {
namespace {

// Knows each request's text in advance, and guesses it with some mistakes.
class TapWatcher final : public DrafterWithWeights, public TapReader, public BlockProposer {
 public:
  struct Known {
    Tokens text;
    Rows taps;
  };
  std::map<SequenceId, Known> known;

  std::string_view name() const override { return "watcher"; }
  double relative_cost() const override { return 0.01; }
  int block_depth() const override { return 4; }
  void draft_blocks(std::span<const Query> /*roots*/) override {}
  int prefill(SequenceId /*sequence*/, std::span<const Token> /*context*/, int /*tokens*/) override { return 0; }
  int backlog(SequenceId sequence, std::span<const Token> context) const override {
    return static_cast<int>(context.size()) - 1 - (ends_.contains(sequence) ? ends_.at(sequence) : 0);
  }
  void fork(SequenceId /*from*/, SequenceId to, size_t length) override { ends_[to] = static_cast<int>(length); }
  void release(SequenceId sequence) override { ends_.erase(sequence); }

  void observe_taps(SequenceId sequence, int position, std::span<const float> taps) override {
    EXPECT_EQ(position, ends_[sequence]++);
    EXPECT_TRUE(std::ranges::equal(taps, known.at(sequence).taps.row(position))) << position;
  }

  std::vector<std::vector<Proposal>> propose(std::span<const Query> queries) override {
    const Query& query = queries[0];
    const Tokens& text = known.at(query.sequence).text;
    const Token token = query.size() < text.size() && !random_.one_in(6) ? text[query.size()] : 1;
    const float prior = random_.one_in(3) ? 0.3f : 0.6f;
    return {{{token, 0, prior}, {(token + 1) % 256, 1, 0.9f - prior}}};
  }

 private:
  std::map<SequenceId, int> ends_;
  Random random_{1};
};

TEST(RingTaps, FollowTheAcceptedPathThroughWindowsBatchesPrefixesAndALostStage) {
  const TempDir folder;
  const Model model = small_model(folder / "m");
  const Taps taps = {0, 3, 5};
  RandomDrafter{.taps = {taps.begin(), taps.end()}}.write(folder / "d");
  const EngineOptions own{.block_model = BlockModel(folder / "d")};
  FeatureReader reader(model, taps, {.threads = 1});
  const std::unique_ptr<Backend> backend = BackendChoice({.threads = 1}).make_for(model);

  for (const std::vector<int>& layers : {std::vector<int>{}, {1, 5}, {1, 2, 3}, {4, 1, 1}}) {
    SCOPED_TRACE(testing::PrintToString(layers));
    Cluster cluster(model);
    cluster.network.set_weather([](ring::Call, bool, const std::string&) { return 0.5; });
    std::vector<int> stages;
    for (int stage = 1; stage < layers.size(); ++stage) cluster.start(stages.emplace_back(stage));
    auto watching = std::make_unique<TapWatcher>();
    TapWatcher& watcher = *watching;
    Scheduler scheduler(
        stages.empty() ? model.parts().architecture->compile(*backend, taps)
                       : cluster.coordinate(stages, {.layers = layers}, own),
        byte_table(), Speculator({}, std::move(watching), {.nodes = 5, .passes = 1, .uses_raw_priors = true}),
        {.context = kContext, .prefill_rows = 7, .windows = {.threshold = layers.size() == 2 ? 0.5 : 0, .depth = 4}});

    std::map<SequenceId, Reply> plain;
    for (const char* prompt : {"the same start, and one end", "the same start, and another", "else"}) {
      const Request asked = request(prompt, 40);
      const SequenceId id = scheduler.submit(asked);
      plain[id] = plain_reply(model, asked);
      Tokens text = asked.prompt;
      text.insert(text.end(), plain[id].tokens.begin(), plain[id].tokens.end());
      watcher.known[id] = {text, {3 * 64, reader.read(text).taps}};
      for (const uint64_t end = scheduler.status().passes + 8; scheduler.status().passes < end && scheduler.step();) {
      }
      if (!stages.empty() && plain.size() == 2) cluster.start(1);
    }
    for (const Stopwatch running; scheduler.step();) ASSERT_LT(running.milliseconds(), kHangMs);
    for (const auto& [id, expected] : plain) {
      const Reply reply = scheduler.take_reply(id).value();
      expect_same(reply, expected);
      EXPECT_GT(reply.timings.draft_n_accepted, 0);
    }
  }
}

}  // namespace
}  // namespace hunch::test
