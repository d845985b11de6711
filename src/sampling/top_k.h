#pragma once

#include <span>
#include <vector>

#include "hunch/request.h"

namespace hunch {

struct Logit {
  Token token;
  float value;
};

// Higher first; among equals, the lower id.
inline bool ranks_before(const Logit& a, const Logit& b) {
  return a.value != b.value ? a.value > b.value : a.token < b.token;
}

// The `k` best, in rank order. Logits of minus infinity and NaNs are skipped, so there may be fewer.
std::vector<Logit> top_k(std::span<const float> logits, int k);

// The sum of exp((logit - maximum) / temperature) in order of id, leaving out terms too small to matter.
double sum_of_exponentials(std::span<const float> logits, float maximum, double temperature = 1);

// The `k` best with log-probabilities over the whole vocabulary. A temperature below 0.001 counts as that.
std::vector<TokenLogProb> top_log_probs(std::span<const float> logits, int k, float temperature = 1);

// The value that the above gives for `token`.
float log_prob(std::span<const float> logits, Token token);

}  // namespace hunch
