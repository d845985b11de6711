#include "teach/openings.h"

#include <gtest/gtest.h>

#include <set>

namespace hunch::teach {
namespace {

TEST(Openings, AreVariedAndFilledIn) {
  std::set<std::string> texts;
  std::set<std::string_view> categories;
  for (uint64_t seed = 0; seed < 2000; ++seed) {
    const Opening opening = choose_opening(seed);
    EXPECT_EQ(opening.text.find_first_of("{}|"), std::string::npos) << opening.text;
    EXPECT_NE(opening.text.back(), ' ') << opening.text;  // a space belongs to the next word's token
    EXPECT_EQ(opening.text, choose_opening(seed).text);
    texts.insert(opening.text);
    categories.insert(opening.category);
  }
  EXPECT_GT(texts.size(), 1200);
  EXPECT_EQ(categories.size(), 10);
}

TEST(Openings, LoseOnlyASentenceThatWasCutOff) {
  const Opening opening{"question", "Why", 8};
  EXPECT_EQ(complete_opening(opening, " is 2.5 small? Tell me\n", false), "Why is 2.5 small? Tell me");
  EXPECT_EQ(complete_opening(opening, " is 2.5 small? Tell me", true), "Why is 2.5 small?");
  EXPECT_EQ(complete_opening(opening, " is 2.5 so", true), "Why is 2.5 so");
  EXPECT_EQ(complete_opening(opening, " \n", false), "Why");
}

}  // namespace
}  // namespace hunch::teach
