#include "backends/routing.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "backends/scalar_math.h"

namespace hunch::scalar {
namespace {

// Each gets its score as its weight.
void pick_best(std::span<const float> scores, std::span<Route> chosen) {
  size_t count = 0;
  for (int expert = 0; expert < scores.size(); ++expert) {
    size_t place = count;
    for (; place > 0 && scores[expert] > chosen[place - 1].weight; --place) {
      if (place < chosen.size()) chosen[place] = chosen[place - 1];
    }
    if (place < chosen.size()) chosen[place] = {expert, scores[expert]};
    count = std::min(count + 1, chosen.size());
  }
}

void activate_scores(Routing::Score kind, std::span<float> scores) {
  if (kind == Routing::Score::softmax) return softmax(scores);
  for (float& score : scores)
    score = kind == Routing::Score::sigmoid ? gated(Activation::sigmoid, score, 1) : std::sqrt(softplus(score));
}

}  // namespace

Router::Router(const Routing& routing)
    : routing_(routing), biases_(routing.biases ? routing.biases->read_floats() : std::vector<float>()) {}

// A group counts by its two best experts, or in DeepSeek-V2, whose scores are a softmax, by its best.
void Router::keep_best_groups(std::span<float> ranks) const {
  const size_t size = ranks.size() / routing_.groups;
  const size_t counted = std::min<size_t>(routing_.score == Routing::Score::softmax ? 1 : 2, size);
  std::array<float, Routing::kMaxGroups> sums{};
  for (int group = 0; group < routing_.groups; ++group) {
    std::array<Route, 2> best{};
    pick_best(ranks.subspan(group * size, size), std::span(best).first(counted));
    sums[group] = best[0].weight + best[1].weight;
  }
  std::array<Route, Routing::kMaxGroups> order{};
  pick_best(std::span(sums).first(routing_.groups), std::span(order).first(routing_.groups));
  for (int place = routing_.groups_used; place < routing_.groups; ++place)
    std::ranges::fill(ranks.subspan(order[place].expert * size, size), -std::numeric_limits<float>::infinity());
}

void Router::route(std::span<const float> scores, const float* given, std::span<Route> chosen) const {
  float total = 0;
  if (routing_.is_plain() && given == nullptr) {
    pick_best(scores, chosen);
    const float best = chosen[0].weight;
    for (Route& each : chosen) total += each.weight = exp(each.weight - best);
    for (Route& each : chosen) each.weight /= total;
    return;
  }
  float memory[2][Routing::kMaxExperts];
  const std::span weights(memory[0], scores.size()), ranks(memory[1], scores.size());
  std::ranges::copy(scores, weights.begin());
  activate_scores(routing_.score, weights);
  if (given == nullptr) {
    for (size_t i = 0; i < ranks.size(); ++i) ranks[i] = biases_.empty() ? weights[i] : weights[i] + biases_[i];
    if (routing_.groups > 1) keep_best_groups(ranks);
    pick_best(ranks, chosen);
  } else {
    for (Route& each : chosen) each.expert = as_index(*given++, std::ssize(scores));
  }
  constexpr float kAgainstZero = 1e-20f;  // as in transformers
  for (Route& each : chosen) total += each.weight = weights[each.expert];
  for (Route& each : chosen)
    each.weight = (routing_.normalizes ? each.weight / (total + kAgainstZero) : each.weight) * routing_.scale;
}

}  // namespace hunch::scalar
