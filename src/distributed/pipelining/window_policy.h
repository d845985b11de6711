#pragma once

#include <cstdint>
#include <optional>

namespace hunch {

// Rules for cutting guesses into windows and for keeping what they verify. Only the target's tokens are ever kept, so
// none of them changes a reply. docs/pipelining.md gives the terms.
struct WindowPolicy {
  static constexpr int kMaxWidth = 255;
  static constexpr int kMaxDepth = 64;

  double threshold = 0;
  double split_probability = 0;
  int width = kMaxWidth;     // the most candidates along one path of a window
  std::optional<int> depth;  // passes in flight; otherwise as many as pay
};

// Throws for a setting outside its range, and names it.
void validate(const WindowPolicy& policy);

bool meets_threshold(int matched, int candidates, double threshold);

// Shortens `width` with this probability at each position. The draws are a fixed sequence, and `counter` is the place
// in it.
int split(int width, double probability, uint64_t counter);

// How a window's candidates compare with the target's tokens.
struct Comparison {
  int candidates;
  int matched;
  bool is_dependent;  // the epoch has more candidates after these
  int available;      // the target's tokens: one more than `matched`, unless the reply ends first
};

struct Settlement {
  bool is_fully_accepted;
  int credited;   // candidates that count as accepted
  int committed;  // tokens
  bool continues;

  bool operator==(const Settlement&) const = default;
};

Settlement settle(const Comparison& comparison, double threshold);

}  // namespace hunch
