#include "speculate/calibration.h"

#include <algorithm>
#include <cmath>

namespace hunch {
namespace {

constexpr float kPriorTrials = 6;         // the weight of a drafter's own estimate
constexpr float kMemory = 1 - 1.0f / 96;  // short enough to follow a change from prose to copying

}  // namespace

std::vector<TokenLogProb> Calibration::merge(const Offers& offers) const {
  struct Chance {
    Token token;
    float value;
  };
  // Drafters that agree mostly rest on the same text, so the best estimate counts, and they do not add up.
  std::vector<Chance> chances;
  for (size_t drafter = 0; drafter < offers.size(); ++drafter) {
    for (const Proposal& proposal : offers[drafter]) {
      const Tally& tally = tallies_[drafter][proposal.evidence];
      const float chance = (tally.hits + kPriorTrials * proposal.prior) / (tally.trials + kPriorTrials);
      const auto same =
          std::find_if(chances.begin(), chances.end(), [&](const Chance& c) { return c.token == proposal.token; });
      if (same == chances.end()) {
        chances.push_back({proposal.token, chance});
      } else {
        same->value = std::max(same->value, chance);
      }
    }
  }
  std::stable_sort(chances.begin(), chances.end(), [](const Chance& a, const Chance& b) { return a.value > b.value; });

  std::vector<TokenLogProb> merged;
  float left = 1;
  for (const auto& [token, value] : chances) {
    const float chance = std::min(value, left);
    if (chance <= 0) break;
    merged.push_back({token, std::log(chance)});
    left -= chance;
  }
  return merged;
}

void Calibration::learn(const Offers& offers, Token actual) {
  for (size_t drafter = 0; drafter < offers.size(); ++drafter) {
    for (const Proposal& proposal : offers[drafter]) {
      Tally& tally = tallies_[drafter][proposal.evidence];
      tally.trials = tally.trials * kMemory + 1;
      tally.hits = tally.hits * kMemory + (proposal.token == actual ? 1 : 0);
    }
  }
}

}  // namespace hunch
