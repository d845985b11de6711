// How a ring forms, and what it does about stages that are late, lost or back.

#include "ring/cluster.h"

namespace hunch::test {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

class Recovery : public testing::Test {
 protected:
  void form(const std::vector<int>& stages, const StageOptions& options = {}, const EngineOptions& own = {}) {
    staged_ = std::make_unique<Scheduler>(cluster_.coordinate(stages, options, own), byte_table(), no_drafts(),
                                          Limits{.context = kContext});
  }

  // Makes `trouble` in the middle of a reply, which must not change.
  void expect_reply_despite(const std::function<void()>& trouble) {
    const Request asked = request("a prompt", 20, 0.8f);
    const SequenceId id = staged_->submit(asked);
    while (staged_->status().requests.at(0).reply_tokens < 5) staged_->step();
    trouble();
    ASSERT_TRUE(eventually([&] { return !staged_->step(); }));
    expect_same(staged_->take_reply(id).value(), plain_reply(model_, asked));
  }

  bool idles_until(const std::function<bool()>& condition) {
    return eventually([&] { return !staged_->step() && condition(); });
  }

  static std::string at(int stage) { return Cluster::address(stage); }

  TempDir folder_;
  Model model_ = small_model(folder_ / "m");
  Cluster cluster_{model_};
  std::unique_ptr<Scheduler> staged_;
};

TEST_F(Recovery, TheRemainingMachinesTakeOverAndAReturningStageIsTakenBack) {
  for (const int stage : {1, 2}) cluster_.start(stage);
  form({1, 2});
  expect_reply_despite([&] { cluster_.kill(2); });
  EXPECT_THAT(cluster_.addresses(), ElementsAre("", at(1)));
  EXPECT_EQ(cluster_.notices.count("Going on without stage " + at(2)), 1);

  cluster_.start(2);
  ASSERT_TRUE(idles_until([&] { return cluster_.addresses().size() == 3; }));
  expect_reply_despite([] {});
}

TEST_F(Recovery, ASpareTakesTheLostStagesLayersAndLeavesWhenItIsBack) {
  for (const int stage : {1, 2, 3}) cluster_.start(stage);
  form({1, 2}, {.spares = {at(3)}, .layers = {1, 3, 2}});
  EXPECT_EQ(cluster_.logs[3].count("Holding"), 0);
  expect_reply_despite([&] { cluster_.kill(1); });
  EXPECT_THAT(cluster_.addresses(), ElementsAre("", at(3), at(2)));
  EXPECT_EQ(cluster_.logs[3].count("Holding layers 1 to 3"), 1);

  cluster_.start(1);
  EXPECT_TRUE(idles_until([&] { return cluster_.addresses()[1] == at(1); }));
}

TEST_F(Recovery, SeveralSmallSparesReplaceOneStage) {
  cluster_.start(1);
  for (const int spare : {2, 3}) cluster_.start(spare, cluster_.with_room_for(2));
  form({1}, {.spares = {at(2), at(3)}}, cluster_.with_room_for(2, true));
  expect_reply_despite([&] { cluster_.kill(1); });
  EXPECT_THAT(cluster_.addresses(), ElementsAre("", at(2), at(3)));
}

TEST_F(Recovery, AFrozenStageIsFoundByItsSilence) {
  cluster_.timeouts.silence = 1000;
  cluster_.start(1);
  form({1});
  expect_reply_despite([&] { cluster_.network.freeze(at(1)); });
  EXPECT_EQ(cluster_.notices.count("broken at stage " + at(1) + ": it has been silent"), 1);
}

TEST_F(Recovery, APassThatSticksIsFoundThoughItsStageIsAlive) {
  cluster_.timeouts.overdue = 300;
  cluster_.start(1);
  form({1});
  expect_reply_despite([&] {
    cluster_.network.set_weather([has_lost = false](ring::Call call, bool, const std::string&) mutable {
      return call == ring::Call::answers && !std::exchange(has_lost, true) ? std::nullopt : std::optional(0.0);
    });
  });
  EXPECT_GE(cluster_.notices.count("a pass has stuck"), 1);
}

TEST_F(Recovery, ARequestFailsByTheStagesNameIfTheModelDoesNotFitAndTheOthersAreLeftInPeace) {
  for (const int stage : {1, 2}) cluster_.start(stage, cluster_.with_room_for(2));
  form({1, 2}, {.wait_seconds = 0.2}, cluster_.with_room_for(2, true));
  cluster_.kill(2);
  EXPECT_THAT([&] { generate(*staged_, request("a", 5)); }, FailsWith("does not fit without stage " + at(2)));
  for (int attempt = 0; attempt < 10; ++attempt) staged_->step();
  EXPECT_THAT(staged_->status().outage, HasSubstr(at(2)));
  EXPECT_EQ(cluster_.logs[1].count("has joined"), 2);

  cluster_.start(2, cluster_.with_room_for(2));
  ASSERT_TRUE(idles_until([&] { return staged_->status().outage.empty(); }));
  expect_reply_despite([] {});
}

TEST_F(Recovery, ANeededStageIsTakenBackHoweverOftenItRestarts) {
  cluster_.timeouts.redial = kHangMs;  // a stage that was left out for its failures would outlast the wait
  cluster_.start(1, cluster_.with_room_for(4));
  form({1}, {.wait_seconds = 30}, cluster_.with_room_for(2, true));
  for (int reply = 0; reply < 8; ++reply) {
    expect_reply_despite([&] { cluster_.start(1, cluster_.with_room_for(4)); });
    EXPECT_THAT(cluster_.addresses(), ElementsAre("", at(1)));
  }
  EXPECT_GE(cluster_.notices.count("broken at stage " + at(1)), 8);
}

TEST_F(Recovery, AStageThatReturnsWithTooLittleMemoryDoesNotStopTheRing) {
  cluster_.start(1);
  form({1}, {.wait_seconds = 0.2});
  expect_reply_despite([&] { cluster_.start(1, cluster_.with_room_for(0)); });
  EXPECT_THAT(cluster_.addresses(), ElementsAre(""));
  EXPECT_GE(cluster_.notices.count("too little memory"), 1);
}

TEST_F(Recovery, AMachineThatIsLeftAloneTakesPassesOfAnySize) {
  cluster_.start(1);
  staged_ = std::make_unique<Scheduler>(cluster_.coordinate({1}), byte_table(), no_drafts(),
                                        Limits{.context = kContext, .prefill_rows = 1024});
  expect_reply_despite([&] { cluster_.kill(1); });
  staged_->submit(request(std::string(400, 'a'), 1));
  const Request asked = request(std::string(400, 'b'), 3);
  expect_same(generate(*staged_, asked), plain_reply(model_, asked));
}

TEST_F(Recovery, ALateStageIsAwaited) {
  cluster_.start(1);
  std::vector<std::string> notices;
  form({1, 2}, {.reporter = {.on_notice = [&](std::string_view line) {
                  notices.emplace_back(line);
                  cluster_.start(2);
                }}});
  EXPECT_THAT(notices, ElementsAre("Waiting for stage " + at(2) + " (nothing listens there)"));
  EXPECT_EQ(cluster_.logs[1].count("has joined"), 1);
}

TEST_F(Recovery, TheStartFailsForAStageThatStaysAwayOrIsBusyAndForAModelThatDoesNotFit) {
  EXPECT_THAT([&] { form({1}, {.wait_seconds = 0.01}); }, FailsWith("gave up waiting for stage " + at(1)));
  EXPECT_THAT([&] { form({1, 1}); }, FailsWith("named twice"));
  cluster_.start(1, cluster_.with_room_for(2));
  EXPECT_THAT([&] { form({1}, {}, cluster_.with_room_for(1, true)); }, FailsWith("does not fit on these machines"));
  EXPECT_THAT([&] { form({1}, {.layers = {1, 5}}); }, FailsWith("does not fit as `stages.layers` divides it"));
  form({1});
  EXPECT_THAT([&] { cluster_.coordinate({1}, {.wait_seconds = 0.01}); }, FailsWith("busy with another coordinator"));
  expect_reply_despite([] {});
  EXPECT_EQ(cluster_.plans.size(), 1);
}

TEST_F(Recovery, ACoordinatorThatEndsLeavesNoFailureInTheLogs) {
  cluster_.timeouts.heartbeat = 500;
  for (const int stage : {1, 2, 3}) cluster_.start(stage);
  form({1, 2, 3});
  expect_reply_despite([] {});
  staged_.reset();
  for (const int stage : {1, 2, 3}) {
    ASSERT_TRUE(eventually([&] { return cluster_.logs[stage].count("has ended") > 0; }));
    EXPECT_THAT(cluster_.logs[stage].lines().back(), HasSubstr("the coordinator has left"));
    EXPECT_THAT(cluster_.logs[stage].lines(), Each(Not(HasSubstr("failed"))));
  }
}

}  // namespace
}  // namespace hunch::test
