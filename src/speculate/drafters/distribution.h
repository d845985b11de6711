#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <span>
#include <vector>

#include "sampling/top_k.h"
#include "speculate/drafter.h"

// What the drafters that read logits share.
namespace hunch {

struct Likely {
  Token token;
  float probability;
};

// The `k` most likely tokens, best first. Summing the whole vocabulary would cost more than the rest of drafting, so
// the tail is taken to weigh a few times the last token.
inline std::vector<Likely> most_likely(Scores logits, int k) {
  constexpr float kTail = 4;
  const std::vector<Logit> best = top_k(logits.values, k);
  std::vector<Likely> likely;
  if (best.empty() || std::isinf(best[0].value)) return likely;
  float total = 0;
  for (const auto& [index, value] : best)
    total += likely.emplace_back(Likely{logits.token(index), std::exp(value - best[0].value)}).probability;
  total += kTail * likely.back().probability;
  for (Likely& each : likely) each.probability /= total;
  return likely;
}

inline constexpr int kProbabilityClasses = 10;

inline int probability_class(float probability) {
  constexpr std::array<float, kProbabilityClasses - 1> kStarts = {0.01f, 0.03f, 0.07f, 0.15f, 0.27f,
                                                                  0.42f, 0.6f,  0.8f,  0.94f};
  return static_cast<int>(std::upper_bound(kStarts.begin(), kStarts.end(), probability) - kStarts.begin());
}

// A draft model's priors are its own probabilities times this, since it can be sure and still differ from the target.
inline constexpr float kDraftModelTrust = 0.97f;

// From the logits of a drafter that has seen the whole path. The evidence is the rank and the probability.
inline std::vector<Proposal> proposals_from(Scores logits) {
  std::vector<Proposal> proposals;
  for (const auto& [token, probability] : most_likely(logits, Logits::kShortlist)) {
    const int rank = std::min(static_cast<int>(proposals.size()), 2);
    proposals.push_back(
        {token, rank * kProbabilityClasses + probability_class(probability), kDraftModelTrust * probability});
  }
  return proposals;
}

}  // namespace hunch
