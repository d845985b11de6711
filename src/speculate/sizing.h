#pragma once

#include <functional>
#include <span>

namespace hunch {

struct Sizing {
  int nodes;
  double tokens_per_millisecond;  // expected
};

// How many of the drafted nodes to verify, given their chances in descending order and the `roots` rows that the pass
// has anyway. Maximises expected tokens over time. Every count is tried, since tiles make the cost a staircase.
inline Sizing best_size(std::span<const double> chances, int roots, double draft_milliseconds,
                        const std::function<double(int rows)>& pass_milliseconds) {
  double expected = roots;
  Sizing best{0, expected / (draft_milliseconds + pass_milliseconds(roots))};
  for (int nodes = 1; nodes <= chances.size(); ++nodes) {
    expected += chances[nodes - 1];
    const double rate = expected / (draft_milliseconds + pass_milliseconds(roots + nodes));
    if (rate > best.tokens_per_millisecond) best = {nodes, rate};
  }
  return best;
}

}  // namespace hunch
