#include "sampling/top_k.h"

#include <algorithm>
#include <limits>

#include "base/exact_math.h"

namespace hunch {

std::vector<Logit> top_k(std::span<const float> logits, int k) {
  std::vector<Logit> best;  // a heap with the worst on top
  if (k <= 0) return best;
  float bar = -std::numeric_limits<float>::infinity();
  constexpr size_t kRun = 16;
  for (size_t first = 0; first < logits.size(); first += kRun) {
    // Nearly every run has nothing above the bar, and this loop vectorises.
    if (first + kRun <= logits.size()) {
      int above = 0;
      for (size_t i = 0; i < kRun; ++i) above += logits[first + i] > bar ? 1 : 0;
      if (above == 0) continue;
    }
    for (size_t i = first; i < std::min(first + kRun, logits.size()); ++i) {
      if (!(logits[i] > bar)) continue;
      if (best.size() == k) {
        std::pop_heap(best.begin(), best.end(), ranks_before);
        best.pop_back();
      }
      best.push_back({static_cast<Token>(i), logits[i]});
      std::push_heap(best.begin(), best.end(), ranks_before);
      if (best.size() == k) bar = best.front().value;
    }
  }
  std::sort_heap(best.begin(), best.end(), ranks_before);
  return best;
}

double sum_of_exponentials(std::span<const float> logits, float maximum, double temperature) {
  constexpr double kNegligible = -30;  // a million such terms add up to less than a float resolves
  double sum = 0;
  for (const double logit : logits) {
    const double exponent = (logit - maximum) / temperature;
    if (exponent > kNegligible) sum += exact::exp(exponent);
  }
  return sum;
}

std::vector<TokenLogProb> top_log_probs(std::span<const float> logits, int k, float temperature) {
  const std::vector<Logit> best = top_k(logits, k);
  std::vector<TokenLogProb> result;
  if (best.empty()) return result;
  const double divisor = std::max(static_cast<double>(temperature), 0.001);
  const float maximum = best[0].value;
  const double log_sum = exact::log(sum_of_exponentials(logits, maximum, divisor));
  for (const auto& [token, value] : best) {
    result.push_back({token, static_cast<float>((static_cast<double>(value) - maximum) / divisor - log_sum)});
  }
  return result;
}

float log_prob(std::span<const float> logits, Token token) {
  const float maximum = top_k(logits, 1).at(0).value;
  const double log_sum = exact::log(sum_of_exponentials(logits, maximum));
  return static_cast<float>(static_cast<double>(logits[token]) - maximum - log_sum);
}

}  // namespace hunch
