#pragma once

#include <array>
#include <optional>
#include <vector>

#include "sampling/noise.h"
#include "speculate/drafter.h"

namespace hunch {

// All that is known about the token after one node.
struct Evidence {
  std::vector<std::vector<Proposal>> offers;  // by drafter
  bool is_consulted = false;                  // the costly drafter has answered too
  float temperature = 0;
  Noise noise{0, 0};  // that the target's sampler will add here
};

struct Chance {
  Token token;
  float value;
  int drafter;  // that believed in it most
};

// Turns proposals into chances of acceptance, and learns to do so from every token that is generated.
//
// First, each drafter's odds are corrected by how its proposals with the same evidence have fared. Then a multinomial
// logit weighs the drafters against each other, and adds the sampler's own noise, so that the best guess is the token
// that will be drawn and not just the most likely one.
class Calibration {
 public:
  // If it `is_verbatim`, the chances are the priors of the last drafter.
  explicit Calibration(size_t drafters, bool is_verbatim = false);

  // One entry for each distinct token, best first. The chances add up to less than 1.
  std::vector<Chance> merge(const Evidence& evidence) const;
  // `rates` also teaches the first step, which should hear of each token once.
  void learn(const Evidence& evidence, Token actual, bool rates = true);
  // Goes halfway back to the first beliefs about the costly drafter.
  void forgive(size_t drafter);

  template <class Visitor>
  void visit_learned(Visitor visit) {
    for (Tally& tally : tallies_) visit(tally.trials, tally.hits, tally.expected);
    for (auto& model : models_) {
      for (Weight& weight : model) visit(weight.value, weight.squares);
    }
  }

 private:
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
  struct Field {
    std::vector<Chance> chances;
    std::vector<float> features;
  };

  std::vector<Weight> first_model() const;
  Field weigh(const Evidence& evidence) const;
  float corrected(const Evidence& evidence, size_t drafter, const Proposal& proposal) const;
  size_t tally_index(const Evidence& evidence, size_t drafter, const Proposal& proposal) const;
  static size_t model_index(const Evidence& evidence) {
    return (evidence.temperature > 0 ? 2 : 0) + (evidence.is_consulted ? 1 : 0);
  }

  size_t drafters_;
  bool is_verbatim_;
  std::vector<Tally> tallies_;                 // [greedy, sampled][drafter][evidence]
  std::array<std::vector<Weight>, 4> models_;  // see model_index
};

}  // namespace hunch
