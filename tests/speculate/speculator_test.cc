#include "speculate/speculator.h"

#include <cmath>
#include <numeric>

#include "speculate/drafters/copy_drafter.h"
#include "speculate/drafters/recycle_drafter.h"
#include "support/files.h"
#include "support/random_model.h"

namespace hunch {
namespace {

using testing::ElementsAre;
using Tokens = std::vector<Token>;

Tokens counting(int count) {
  Tokens tokens(count);
  std::iota(tokens.begin(), tokens.end(), 100);
  return tokens;
}

std::vector<Proposal> proposals(Drafter& drafter, const Tokens& context, const Tokens& path = {},
                                SequenceId sequence = 0) {
  const Query query{sequence, context, path};
  return drafter.propose({&query, 1})[0];
}

auto Proposes(Token token) { return testing::Field(&Proposal::token, token); }

TEST(CopyDrafter, BranchesOnDifferentContinuationsLongestMatchFirst) {
  CopyDrafter drafter(CopyDrafter::Source::context);
  const Tokens context = {1, 2, 3, 4, 50, 9, 4, 60, 1, 2};
  drafter.begin(0, {context});
  const std::vector<Proposal> found = proposals(drafter, context, {3, 4});
  ASSERT_THAT(found, ElementsAre(Proposes(50), Proposes(60)));
  EXPECT_GT(found[0].prior, found[1].prior);
  EXPECT_THAT(proposals(drafter, context, {77}), testing::IsEmpty());
}

TEST(CopyDrafter, ResumesACopyAfterAReplacedToken) {
  CopyDrafter drafter(CopyDrafter::Source::context);
  Tokens context = counting(30);
  drafter.begin(0, {context});
  for (const Token token : {100, 101, 102, 103, 104, 105, 7}) {
    context.push_back(token);
    const TokenOutcome outcome{token, {}};
    drafter.commit(0, context, {&outcome, 1});
  }
  EXPECT_THAT(proposals(drafter, context), ElementsAre(Proposes(107), Proposes(108)));
}

TEST(SuffixIndex, ExaminesABoundedNumberOfOccurrences) {
  SuffixIndex index;
  const Tokens text(100000, 5);
  index.append(text);
  const auto matches = index.find({0, text, {}});
  EXPECT_THAT(matches.size(), testing::AllOf(testing::Gt(0), testing::Lt(100)));
  EXPECT_EQ(matches[0].length, SuffixIndex::kMaxMatch);
}

TEST(CopyDrafter, APredictionIsProposedFromItsStart) {
  CopyDrafter drafter(CopyDrafter::Source::prediction);
  const Tokens prompt = {1, 2};
  drafter.begin(0, {.prompt = prompt, .prediction = counting(9)});
  EXPECT_THAT(proposals(drafter, prompt, {100}).at(0), Proposes(101));
  EXPECT_THAT(proposals(drafter, prompt, {7, 7, 7, 7, 7, 7, 105}), ElementsAre(Proposes(106)));
}

TEST(RecycleDrafter, PrefersThePairAndFallsBackToTheLastToken) {
  RecycleDrafter drafter;
  const auto observe = [&](const Tokens& context, Token favourite) {
    std::vector<float> logits(50);
    logits[favourite] = 9;
    drafter.observe({0, context, {}}, {logits});
  };
  observe({1, 2}, 10);
  observe({3, 2}, 20);
  observe({4, 2}, 20);
  EXPECT_THAT(proposals(drafter, {1}, {2}).at(0), Proposes(10));
  EXPECT_THAT(proposals(drafter, {9, 2}).at(0), Proposes(20));
  EXPECT_THAT(proposals(drafter, {2, 9}), testing::IsEmpty());

  RecycleDrafter restored;
  restored.import_table(drafter.export_table(), 50);
  EXPECT_THAT(proposals(restored, {1, 2}).at(0), Proposes(10));
  EXPECT_THAT([&] { restored.import_table(drafter.export_table(), 15); }, test::FailsWith("invalid entry"));
}

TEST(Calibration, LearnsRatesAndMergesEqualTokens) {
  Calibration calibration(2);
  const Evidence evidence{.proposals = {{{5, 0, 0.9f}}, {{6, 0, 0.1f}, {5, 1, 0.1f}}}};
  for (int i = 0; i < 400; ++i) calibration.learn(evidence, i % 4 == 0 ? 5 : 6);
  const std::vector<Candidate> merged = calibration.merge(evidence);
  ASSERT_EQ(merged.size(), 2);
  EXPECT_EQ(merged[0].token, 6);
  EXPECT_NEAR(merged[0].probability, 0.75, 0.05);
  EXPECT_NEAR(merged[1].probability, 0.25, 0.05);
}

TEST(Sizing, LooksPastAStepInTheCost) {
  const auto staircase = [](int rows) { return rows <= 2 ? 10.0 : 16.0; };
  EXPECT_EQ(best_size(std::vector<double>(5, 0.5), 1, 0, staircase).nodes, 5);
  EXPECT_EQ(best_size(std::vector<double>(5, 0.1), 1, 0, staircase).nodes, 1);
  EXPECT_EQ(best_size(std::vector<double>(5, 0.5), 1, 0, [](int rows) { return rows; }).nodes, 0);
}

TEST(CostCurve, LearnsAMachineFromNoisyPassesWithStallsAndFollowsItsDrift) {
  for (const double free_rows : {1.0, 4.0, 14.0}) {
    test::Random random(1);
    CostCurve curve;
    for (const double scale : {50.0, 80.0}) {
      const auto truth = [&](int rows) { return scale * std::max(1.0, rows / free_rows) + 0.01 * scale * rows; };
      for (int pass = 0; pass < 400; ++pass) {
        const int rows = random.between(1, 20);
        curve.observe(rows, truth(rows) * (random.one_in(50) ? 20 : 1 + 0.04 * random.normal()));
      }
      for (int rows = 1; rows <= 20; ++rows)
        EXPECT_NEAR(curve.milliseconds(rows) / truth(rows), 1, 0.15) << free_rows << ", " << rows;
    }
  }
}

// The size of a tree after a long match, on a machine with this many free rows.
int nodes_when_copying(double free_rows, int other_rows = 0, double saved_milliseconds = 1e6) {
  std::vector<std::unique_ptr<Drafter>> drafters;
  drafters.push_back(std::make_unique<CopyDrafter>(CopyDrafter::Source::context));
  Speculator speculator(std::move(drafters));
  for (int pass = 0; pass < 256; ++pass)
    speculator.observe_pass(pass % 20 + 1, 1, 1e5 * std::max(1.0, (pass % 20 + 1) / free_rows));
  Tokens context = counting(200);
  context.insert(context.end(), {100, 101, 102, 103, 104, 105, 106, 107, 108, 109});
  speculator.begin(0, {context});
  speculator.account(0, 0, saved_milliseconds);
  const DraftRequest request{0, context, 100};
  return speculator.draft({&request, 1}, other_rows)[0].tree.size() - 1;
}

TEST(Speculator, SizesTreesByTheMeasuredCost) {
  EXPECT_EQ(nodes_when_copying(1), 0);
  EXPECT_THAT(nodes_when_copying(4), testing::AllOf(testing::Ge(2), testing::Le(5)));
  EXPECT_THAT(nodes_when_copying(16), testing::AllOf(testing::Ge(11), testing::Le(17)));
  EXPECT_EQ(nodes_when_copying(4, 70), 0) << "other requests have used up the cheap rows";
}

TEST(Speculator, ARequestThatHasSavedNothingStakesOnlyCheapRows) {
  EXPECT_THAT(nodes_when_copying(16, 0, 0), testing::AllOf(testing::Ge(5), testing::Lt(nodes_when_copying(16))));
}

}  // namespace
}  // namespace hunch
