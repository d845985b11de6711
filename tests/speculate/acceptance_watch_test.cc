#include "speculate/acceptance_watch.h"

#include <gtest/gtest.h>

#include "support/random_model.h"

namespace hunch::test {
namespace {

using enum AcceptanceWatch::Outcome;

// The number of the reply in which the drafter is found poor, or 0. Each reply tests 100 guesses. The token is another
// proposal as often as the first, but at most 30 times.
int reply_of_verdict(int replies, const std::function<int(int reply)>& percent_right) {
  Random random(1);
  AcceptanceWatch watch({}, AcceptanceWatch::kForTrained);
  for (int reply = 1; reply <= replies; ++reply) {
    for (int guess = 0; guess < 100; ++guess) {
      const int roll = random.below(100), right = percent_right(reply);
      watch.observe(reply, roll < right ? first : roll < right + std::min(right, 30) ? other : absent);
      if (watch.doubt().is_poor) return reply;
    }
    watch.release(reply);
  }
  return 0;
}

TEST(AcceptanceWatch, FindsAMisreadDrafterWithinAFewReplies) {
  EXPECT_EQ(reply_of_verdict(100, [](int) { return 0; }), 3);
  const int seldom_right = reply_of_verdict(100, [](int) { return 10; });
  EXPECT_TRUE(seldom_right >= 3 && seldom_right <= 5) << seldom_right;
  EXPECT_EQ(reply_of_verdict(2000, [](int reply) { return reply <= 1000 ? 60 : 0; }), 1005)
      << "a record counts only so far";
}

TEST(AcceptanceWatch, SparesAWeakDrafterAndHardReplies) {
  EXPECT_EQ(reply_of_verdict(5000, [](int) { return 35; }), 0);
  EXPECT_EQ(reply_of_verdict(5000, [](int reply) { return reply % 2 == 1 ? 0 : 60; }), 0);
  EXPECT_EQ(reply_of_verdict(5000, [](int reply) { return reply % 20 >= 16 ? 0 : 60; }), 0);
}

TEST(AcceptanceWatch, AVerdictHoldsUntilTheScoreIsBackAtZero) {
  AcceptanceWatch watch({Doubt::kLimit, true}, AcceptanceWatch::kForTrained);
  for (int reply = 0; reply < 2; ++reply) {
    EXPECT_TRUE(watch.doubt().is_poor);
    for (int guess = 0; guess < 10; ++guess) watch.observe(reply, first);
  }
  EXPECT_FALSE(watch.doubt().is_poor);
}

}  // namespace
}  // namespace hunch::test
