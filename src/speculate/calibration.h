#pragma once

#include <array>
#include <span>
#include <vector>

#include "hunch/request.h"
#include "speculate/drafter.h"

namespace hunch {

// What the drafters proposed at one node, by drafter.
using Offers = std::vector<std::vector<Proposal>>;

// Learns how often each kind of evidence is right, and turns proposals into chances of acceptance.
class Calibration {
 public:
  explicit Calibration(size_t drafters) : tallies_(drafters) {}

  // One entry for each distinct token, best first. The chances add up to at most 1.
  std::vector<TokenLogProb> merge(const Offers& offers) const;
  void learn(const Offers& offers, Token actual);

 private:
  struct Tally {
    float trials = 0;
    float hits = 0;
  };

  std::vector<std::array<Tally, Proposal::kEvidenceKinds>> tallies_;  // by drafter, then evidence
};

}  // namespace hunch
