#pragma once

#include <algorithm>
#include <array>
#include <map>

#include "graph/stage.h"

namespace hunch {

// The evidence that a neural drafter is right too seldom to keep its place.
struct Doubt {
  // A drafter that is never right reaches this in its third reply.
  static constexpr int kLimit = 60;

  int score = 0;         // from -kLimit, for one with a good record, to kLimit
  bool is_poor = false;  // since the score reached the limit, until it is back at 0

  bool operator==(const Doubt&) const = default;
};

// A cumulative-sum test on the drafter's proposals for the token after each root. Each reply's share of the score is
// bounded, since a sound drafter may fail throughout a reply in a rare language.
class AcceptanceWatch {
 public:
  static constexpr int kMostOfAReply = 24;  // upwards; a good reply makes up for two bad ones

  // Where the generated token was among the proposals.
  enum class Outcome { first, other, absent };
  // What each outcome adds to the score.
  using Weights = std::array<int, 3>;
  // The score rises if about a fifth of the first proposals are right, or fewer; published drafters report twice that
  // or more. One that is misread seldom proposes the token at all, and that counts most, since a poor drafter is seldom
  // asked.
  static constexpr Weights kForTrained = {-8, 1, 3};
  // A draft model cannot be misread, and is asked mostly where the text is hard, and with little context. So it takes
  // fewer than one in twenty-five to show that it is the wrong one.
  static constexpr Weights kForModels = {-24, 0, 1};

  AcceptanceWatch(Doubt doubt, const Weights& weights) : doubt_(doubt), weights_(weights) {}

  Doubt doubt() const { return doubt_; }
  // Whether more answers would settle something.
  bool is_undecided() const { return doubt_.score > 0 && !doubt_.is_poor; }

  void observe(SequenceId sequence, Outcome outcome) {
    int& share = shares_[sequence];
    const int change =
        std::clamp(weights_[static_cast<size_t>(outcome)], -2 * kMostOfAReply - share, kMostOfAReply - share);
    const int score = std::clamp(doubt_.score + change, -Doubt::kLimit, Doubt::kLimit);
    share += score - doubt_.score;
    doubt_.score = score;
    doubt_.is_poor = doubt_.score == Doubt::kLimit || (doubt_.is_poor && doubt_.score > 0);
  }
  void release(SequenceId sequence) { shares_.erase(sequence); }

 private:
  Doubt doubt_;
  Weights weights_;
  std::map<SequenceId, int> shares_;
};

}  // namespace hunch
