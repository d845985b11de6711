#pragma once

#include <algorithm>

namespace hunch {

// One request's time against what plain decoding would have taken, in milliseconds. A reply may end at any token, so a
// costly drafter gets only time that the request can afford to lose. Requests that share a pass hold equal shares of
// its time and its gain, and pool their credit. Otherwise one that gets no guesses would pay for the others', and could
// never afford its own.
struct Ledger {
  static constexpr double kTolerance = 0.029;  // of the request's time so far
  // Roughly what the whole context saves over a short window, as a share of a plain token's time.
  static constexpr double kContextWorth = 0.07;

  double elapsed = 0;
  double saved = 0;        // by all drafting; negative when it has lost time
  double costly_gain = 0;  // the part of that which the costly drafter is thought to have brought
  double reading = 0;      // spent by it on reading
  double guiding = 0;      // spent on asking a constraint about guesses

  double credit() const { return saved + kTolerance * elapsed; }

  // For one round. A usual grammar needs a thousandth of this, but a very ambiguous one is slow for every guess.
  double guiding_allowance() const {
    constexpr double kMost = 50;
    constexpr double kShare = 0.1;
    return std::min(kMost + kShare * elapsed + std::max(saved, 0.0) - guiding, kMost);
  }

  // It leaves some of the `pooled_credit` for the passes that make use of what is read.
  double reading_allowance(double pooled_credit, double plain_milliseconds_left, double pass_milliseconds) const {
    constexpr int kPasses = 3;
    return std::min({pooled_credit - kPasses * pass_milliseconds, kTolerance * elapsed + costly_gain - reading,
                     kContextWorth * plain_milliseconds_left}) -
           pass_milliseconds;
  }
};

}  // namespace hunch
