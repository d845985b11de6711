#include "sampling/sampler.h"

#include <cmath>
#include <numeric>

#include "sampling/noise.h"
#include "support/files.h"
#include "support/random_model.h"

namespace hunch {
namespace {

const Sampling kUnfiltered{.temperature = 1, .top_k = 0, .top_p = 1, .min_p = 0};

// The filters as the documentation states them, with no shortcut.
std::vector<double> expected_chances(const std::vector<float>& logits, const Sampling& options) {
  std::vector<int> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](int a, int b) { return logits[a] > logits[b]; });
  if (options.top_k > 0) order.resize(std::min<size_t>(options.top_k, order.size()));
  double total = 0;
  for (const int token : order) total += std::exp(logits[token]);

  std::vector<double> chances(logits.size());
  double before = 0;
  for (const int token : order) {
    if (token != order[0] && options.top_p < 1 && before >= options.top_p) break;
    before += std::exp(logits[token]) / total;
    if (std::exp(logits[token] - logits[order[0]]) >= options.min_p)
      chances[token] = std::exp(logits[token] / options.temperature);
  }
  const double sum = std::accumulate(chances.begin(), chances.end(), 0.0);
  for (double& chance : chances) chance /= sum;
  return chances;
}

// Pearson's test. The bound is five standard deviations of the statistic, on the Wilson-Hilferty scale.
void expect_distribution(const std::vector<int>& counts, const std::vector<double>& chances) {
  const double draws = std::accumulate(counts.begin(), counts.end(), 0.0);
  double statistic = 0;
  double freedom = -1;
  for (size_t i = 0; i < counts.size(); ++i) {
    if (chances[i] == 0) {
      EXPECT_EQ(counts[i], 0) << "token " << i << " should have been cut";
      continue;
    }
    statistic += std::pow(counts[i] - draws * chances[i], 2) / (draws * chances[i]);
    ++freedom;
  }
  ASSERT_GT(freedom, 0);
  EXPECT_LT(statistic, freedom * std::pow(1 - 2 / (9 * freedom) + 5 * std::sqrt(2 / (9 * freedom)), 3));
}

TEST(Sampler, DrawsFromTheFilteredDistributionAcrossSeedsAndAcrossPositions) {
  const std::vector<float> logits = test::Random(1).normals(40);
  const std::vector<Token> context(20000);
  for (const Sampling& options :
       {kUnfiltered, Sampling{}, Sampling{.temperature = 2, .top_k = 5, .top_p = 1, .min_p = 0},
        Sampling{.temperature = 0.6f, .top_k = 0, .top_p = 0.7f, .min_p = 0},
        Sampling{.temperature = 1.3f, .top_k = 0, .top_p = 1, .min_p = 0.3f},
        Sampling{.temperature = 1, .top_k = 12, .top_p = 0.6f, .min_p = 0.1f}}) {
    std::vector<int> by_seed(logits.size());
    std::vector<int> by_position(logits.size());
    for (size_t i = 0; i < context.size(); ++i) {
      ++by_seed[Sampler(options, i).sample(logits, {})];
      ++by_position[Sampler(options, 7).sample(logits, std::span(context).first(i))];
    }
    expect_distribution(by_seed, expected_chances(logits, options));
    expect_distribution(by_position, expected_chances(logits, options));
  }
}

TEST(Sampler, NeighbouringSeedsAndPositionsAreIndependent) {
  const std::vector<float> logits(4);
  const std::vector<Token> context(2);
  std::vector<int> counts(64);
  for (uint64_t seed = 0; seed < 40000; seed += 2) {
    const auto draw = [&](uint64_t key, size_t position) {
      return Sampler(kUnfiltered, key).sample(logits, std::span(context).first(position));
    };
    ++counts[draw(seed, 0) * 16 + draw(seed, 1) * 4 + draw(seed + 1, 0)];
  }
  expect_distribution(counts, std::vector<double>(64, 1.0 / 64));
}

TEST(Sampler, IsTheArgmaxOfLogitPlusNoise) {
  test::Random random(2);
  for (uint64_t seed = 0; seed < 100; ++seed) {
    const std::vector<float> logits = random.normals(1000, 3);
    const Noise noise(seed, 0);
    Token best = 0;
    for (Token token = 1; token < logits.size(); ++token) {
      if (logits[token] + noise.gumbel(token) > logits[best] + noise.gumbel(best)) best = token;
    }
    ASSERT_EQ(Sampler(kUnfiltered, seed).sample(logits, {}), best);
  }
}

// A change here breaks users' seeded output.
TEST(Contract, NoiseAndDrawsHaveTheRecordedValues) {
  EXPECT_EQ(Noise(0, 0).gumbel(0), -0x1.5c8c496496466p-1);
  EXPECT_EQ(Noise(42, 1000).gumbel(49151), -0x1.1a0d7a0b5a523p-1);
  EXPECT_EQ(derive_seed(42, 0), 42);
  EXPECT_EQ(derive_seed(42, 1), 1452414519);

  test::Random random(3);
  std::vector<Token> tokens;
  const Sampler sampler({.repeat_penalty = 1.1f, .frequency_penalty = 0.1f}, 42);
  while (tokens.size() < 12) tokens.push_back(sampler.sample(random.normals(100), tokens));
  EXPECT_THAT(tokens, testing::ElementsAre(84, 98, 18, 16, 76, 50, 87, 30, 36, 99, 20, 16));
}

TEST(Sampler, GreedyBreaksTiesByIdAndSkipsMaskedTokens) {
  EXPECT_EQ(Sampler({.temperature = 0}, 0).sample(std::vector<float>{-INFINITY, NAN, 2, 1, 2}, {}), 2);
  EXPECT_EQ(Sampler({.top_p = 0}, 0).sample(std::vector<float>{1, 2, 2}, {}), 1);
  EXPECT_THAT(
      [] {
        Sampler({}, 0).sample(std::vector<float>{NAN, -INFINITY}, {});
      },
      test::FailsWith("no usable logit"));
}

TEST(Sampler, AppliesBiasAndPenaltiesOverTheWindow) {
  const auto pick = [](Sampling options, const std::vector<float>& logits, const std::vector<Token>& context) {
    options.temperature = 0;
    return Sampler(options, 0).sample(logits, context);
  };
  EXPECT_EQ(pick({.repeat_penalty = 2}, {3, 2}, {0}), 1);
  EXPECT_EQ(pick({.repeat_penalty = 2}, {-2, -3}, {0}), 1) << "a negative logit is multiplied";
  EXPECT_EQ(pick({.repeat_penalty = 2, .penalty_window = 1}, {3, 2, 0}, {0, 2}), 0);
  EXPECT_EQ(pick({.frequency_penalty = 0.6f}, {3, 2}, {0}), 0);
  EXPECT_EQ(pick({.frequency_penalty = 0.6f}, {3, 2}, {0, 0}), 1);
  EXPECT_EQ(pick({.presence_penalty = 0.6f}, {3, 2}, {0, 0}), 0);
  EXPECT_EQ(pick({.presence_penalty = 1.1f, .penalty_window = -1}, {3, 2}, {0}), 1);
  EXPECT_EQ(pick({.logit_bias = {{0, -INFINITY}}}, {3, 2}, {}), 1);
}

TEST(Sampler, FrequencyAndPresenceCountTheWholeReplyAndNoMore) {
  std::vector<Token> text = {0, 0, 0, 1};
  text.resize(200, 2);
  const auto pick = [&](Sampling options) {
    options.temperature = 0;
    return Sampler(options, 0, 3).sample(std::vector<float>{3, 4, 0}, text);
  };
  EXPECT_EQ(pick({.frequency_penalty = 2}), 0);
  EXPECT_EQ(pick({.presence_penalty = 2}), 0);
  EXPECT_EQ(pick({.presence_penalty = 2, .frequency_window = 64}), 1);
  EXPECT_EQ(pick({.presence_penalty = 2, .frequency_window = -1}), 1);
}

TEST(Sampler, SettlingChangesNoToken) {
  for (uint64_t seed = 0; seed < 40; ++seed) {
    test::Random random(seed);
    const Sampling options{.repeat_penalty = 1.5f,
                           .frequency_penalty = 0.2f,
                           .presence_penalty = 0.3f,
                           .penalty_window = random.between(-1, 9),
                           .frequency_window = seed % 2 == 0 ? std::optional(random.between(-1, 9)) : std::nullopt};
    std::vector<Token> text = {1, 2, 2, 3, 5};
    const Sampler fresh(options, seed, text.size());
    Sampler settled = fresh;
    while (text.size() < 60) {
      if (random.one_in(4)) settled.settle(text);
      const std::vector<float> logits = random.normals(12);
      const Token token = fresh.sample(logits, text);
      ASSERT_EQ(settled.sample(logits, text), token) << seed;
      text.push_back(token);
    }
  }
}

TEST(Sampler, NamesAnInvalidSetting) {
  EXPECT_THAT([] { validate({.temperature = NAN}, 9); }, test::FailsWith("temperature"));
  EXPECT_THAT([] { validate({.top_k = -1}, 9); }, test::FailsWith("top-k"));
  EXPECT_THAT([] { validate({.top_p = 1.5f}, 9); }, test::FailsWith("top-p"));
  EXPECT_THAT([] { validate({.repeat_penalty = 0}, 9); }, test::FailsWith("repeat penalty"));
  EXPECT_THAT([] { validate({.logit_bias = {{9, 1}}}, 9); }, test::FailsWith("token 9"));
}

}  // namespace
}  // namespace hunch
