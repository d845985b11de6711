#pragma once

#include <algorithm>
#include <functional>
#include <span>

// How much time a request may spend on drafts, and how many nodes make the best use of it.
namespace hunch {

// Compares one request's time with what plain decoding would have taken, in milliseconds. A reply may end at any token,
// so drafting gets only time that the request can afford to lose. Requests that share a pass take equal shares of its
// time and its gain, and pool their spare time. Otherwise one that gets no drafts would pay for the others', and could
// never afford its own.
struct TimeBudget {
  // The share of its time so far that a request may lose. More lets drafting start sooner, but this is also how much
  // slower than plain decoding a request can be whose drafts all fail. The promise is 3%, and the rest is for errors of
  // the cost curve.
  static constexpr double kTolerance = 0.026;
  // Roughly what the neural drafter saves by knowing the whole context and not just its end, as a share of a plain
  // token's time.
  static constexpr double kContextWorth = 0.07;

  double elapsed = 0;
  double saved = 0;            // by all drafting; negative when it has lost time
  double neural_gain = 0;      // the part of that which is attributed to the neural drafter
  double prefill_time = 0;     // spent on the neural drafter's prefill
  double constraint_time = 0;  // spent on checking drafts against a constraint

  double spare_time() const { return saved + kTolerance * elapsed; }

  // The time for checking one round's drafts against a constraint. A usual grammar needs a thousandth of this, but a
  // very ambiguous one is slow for every draft.
  double constraint_allowance() const {
    constexpr double kMost = 50;
    constexpr double kShare = 0.1;
    return std::min(kMost + kShare * elapsed + std::max(saved, 0.0) - constraint_time, kMost);
  }

  // The time for the neural drafter's prefill. It leaves some of the `pooled_time` for the draft passes that follow.
  double prefill_allowance(double pooled_time, double plain_milliseconds_left, double pass_milliseconds) const {
    constexpr int kPasses = 3;
    return std::min({pooled_time - kPasses * pass_milliseconds, kTolerance * elapsed + neural_gain - prefill_time,
                     kContextWorth * plain_milliseconds_left}) -
           pass_milliseconds;
  }
};

struct Sizing {
  int nodes;
  double tokens_per_millisecond;  // expected
};

// How many of the drafted nodes to verify, given their acceptance probabilities in descending order and the `roots`
// rows that the pass has anyway. Maximises expected tokens over time. Every count is tried, since the kernels' tiles
// make the cost a staircase.
inline Sizing best_size(std::span<const double> probabilities, int roots, double draft_milliseconds,
                        const std::function<double(int rows)>& pass_milliseconds) {
  double expected = roots;
  Sizing best{0, expected / (draft_milliseconds + pass_milliseconds(roots))};
  for (int nodes = 1; nodes <= probabilities.size(); ++nodes) {
    expected += probabilities[nodes - 1];
    const double rate = expected / (draft_milliseconds + pass_milliseconds(roots + nodes));
    if (rate > best.tokens_per_millisecond) best = {nodes, rate};
  }
  return best;
}

}  // namespace hunch
