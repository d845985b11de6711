#include "distributed/pipelining/window_policy.h"

#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "hunch/error.h"

namespace hunch {
namespace {

TEST(WindowPolicy, Threshold) {
  EXPECT_TRUE(meets_threshold(0, 0, 1.0));
  EXPECT_TRUE(meets_threshold(0, 4, 0.0));
  EXPECT_TRUE(meets_threshold(2, 4, 0.5));
  EXPECT_FALSE(meets_threshold(1, 4, 0.5));
  EXPECT_FALSE(meets_threshold(3, 4, 1.0));
  EXPECT_TRUE(meets_threshold(4, 4, 1.0));
}

TEST(WindowPolicy, Split) {
  struct Row {
    int width;
    double probability;
    uint64_t counter;
    int result;
  };
  for (const Row& row : std::initializer_list<Row>{{0, 0.5, 3, 0},
                                                   {1, 0.5, 3, 1},
                                                   {8, 0, 7, 8},
                                                   {8, 1, 7, 1},
                                                   {8, 0.25, 0, 2},
                                                   {8, 0.25, 1, 1},
                                                   {8, 0.25, 2, 3},
                                                   {8, 0.25, 5, 5},
                                                   {8, 0.25, std::numeric_limits<uint64_t>::max(), 1},
                                                   {8, 0.1, 0, 5},
                                                   {8, 0.1, 5, 8},
                                                   {4, 0.1, 0, 4}}) {
    EXPECT_EQ(split(row.width, row.probability, row.counter), row.result)
        << row.width << ", " << row.probability << ", " << row.counter;
  }
}

TEST(WindowPolicy, SplitWidthsHaveACeiling) {
  struct Column {
    double probability;
    double mean;
    double rounding;
    int largest;
  };
  for (const Column& column : std::initializer_list<Column>{{0.05, 11.4, 0.05, 34},
                                                            {0.1, 5.9, 0.05, 13},
                                                            {0.25, 2.64, 0.005, 5},
                                                            {0.5, 1.62, 0.005, 3},
                                                            {0.8, 1.2, 0.05, 2}}) {
    double sum = 0;
    int largest = 0;
    for (uint64_t counter = 0; counter < 5000; ++counter) {
      const int width = split(64, column.probability, counter);
      sum += width;
      largest = std::max(largest, width);
    }
    EXPECT_NEAR(sum / 5000, column.mean, column.rounding);
    EXPECT_EQ(largest, column.largest);
  }
}

TEST(WindowPolicy, CommitCount) {
  for (const double threshold : {0.0, 0.5, 1.0}) {
    EXPECT_EQ(settle({4, 4, true, 5}, threshold), (Settlement{true, 4, 4, true}));
    EXPECT_EQ(settle({4, 4, false, 5}, threshold), (Settlement{true, 4, 5, false}));
  }
  for (const bool is_dependent : {false, true}) {
    EXPECT_EQ(settle({4, 2, is_dependent, 3}, 0), (Settlement{false, 2, 3, false}));
    EXPECT_EQ(settle({4, 2, is_dependent, 3}, 0.5), (Settlement{false, 2, 3, false}));
    EXPECT_EQ(settle({4, 1, is_dependent, 2}, 0.5), (Settlement{false, 0, 1, false}));
    EXPECT_EQ(settle({4, 0, is_dependent, 1}, 0), (Settlement{false, 0, 1, false}));
    EXPECT_EQ(settle({4, 2, is_dependent, 2}, 0), (Settlement{false, 2, 2, false}));
  }
}

TEST(WindowPolicy, SettingsOutOfRangeAreRefused) {
  EXPECT_NO_THROW(validate({1, 1, 255, 64}));
  for (const WindowPolicy& policy : std::initializer_list<WindowPolicy>{{.threshold = 1.01},
                                                                        {.threshold = std::nan("")},
                                                                        {.split_probability = -0.1},
                                                                        {.width = 0},
                                                                        {.depth = 0},
                                                                        {.depth = 65}}) {
    EXPECT_THROW(validate(policy), Error);
  }
}

}  // namespace
}  // namespace hunch
