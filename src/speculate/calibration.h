#pragma once

#include <array>
#include <optional>
#include <vector>

#include "sampling/noise.h"
#include "speculate/drafter.h"

namespace hunch {

// All that is known about the token after one node.
struct Evidence {
  std::vector<std::vector<Proposal>> proposals;  // by drafter
  bool has_neural_answer = false;                // the neural drafter's proposals are among them
  float temperature = 0;
  Noise noise{0, 0};  // that the target's sampler will add here
};

// A token that may follow a node, after the drafters' proposals have been merged.
struct Candidate {
  Token token;
  float probability;  // of acceptance
  int drafter;        // that gave it the highest probability
};

// Turns proposals into acceptance probabilities, and learns to do so from every token that is generated.
//
// First, each drafter's odds are corrected by how its proposals with the same evidence have fared. Then a multinomial
// logit weighs the drafters against each other, and adds the sampler's own noise, so that the best guess is the token
// that will be drawn and not just the most likely one.
class Calibration {
 public:
  // If it `uses_raw_priors`, the probabilities are simply the priors of the last drafter.
  explicit Calibration(size_t drafters, bool uses_raw_priors = false);

  // One candidate for each distinct token, best first. Their probabilities add up to less than 1.
  std::vector<Candidate> merge(const Evidence& evidence) const;
  // Learns that `actual` was generated. The tallies, which correct each drafter's odds, should count each token only
  // once.
  void learn(const Evidence& evidence, Token actual, bool updates_tallies = true);
  // Moves what has been learned about the neural drafter about halfway back to the initial values.
  void discount_history(size_t drafter);

  template <class Visitor>
  void visit_learned(Visitor visit) {
    for (Tally& tally : tallies_) visit(tally.trials, tally.hits, tally.expected);
    for (auto& model : models_) {
      for (Weight& weight : model) visit(weight.value, weight.squares);
    }
  }

 private:
  // How one drafter's recent proposals of one class of evidence have fared.
  struct Tally {
    float trials = 0;
    float hits = 0;
    float expected = 0;  // the sum of the priors
  };

  struct Weight {
    float value = 0;
    float squares = 0;  // of recent gradients
  };

  // The distinct tokens, with a row of features each.
  struct Scored {
    std::vector<Candidate> candidates;
    std::vector<float> features;
  };

  std::vector<Weight> initial_model() const;
  Scored score_candidates(const Evidence& evidence) const;
  float corrected(const Evidence& evidence, size_t drafter, const Proposal& proposal) const;
  size_t tally_index(const Evidence& evidence, size_t drafter, const Proposal& proposal) const;
  static size_t model_index(const Evidence& evidence) {
    return (evidence.temperature > 0 ? 2 : 0) + (evidence.has_neural_answer ? 1 : 0);
  }

  size_t drafters_;
  bool uses_raw_priors_;
  std::vector<Tally> tallies_;                 // [greedy, sampled][drafter][evidence]
  std::array<std::vector<Weight>, 4> models_;  // see model_index
};

}  // namespace hunch
