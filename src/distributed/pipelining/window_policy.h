#pragma once

#include <cstdint>
#include <optional>

namespace hunch {

// A window is one request's drafts in one pass. These settings limit its depth, and say how much of it to keep after
// verification. Only the target's own tokens are ever kept, so none of them changes a reply. docs/pipelining.md has
// more.
struct WindowPolicy {
  static constexpr int kMaxWidth = 255;
  static constexpr int kMaxDepth = 64;

  double threshold = 0;          // a window that matches less than this share of its drafts gives only one token
  double split_probability = 0;  // see `split`
  int width = kMaxWidth;         // the most drafts along one path of a window
  std::optional<int> depth;      // passes in flight; otherwise as many as pay
};

// Throws for a setting outside its range, and names it.
void validate(const WindowPolicy& policy);

bool meets_threshold(int matched, int candidates, double threshold);

// Ends a window before `width` with this probability at each position, and returns its width. The random numbers are a
// fixed sequence, and `counter` is the index into it.
int split(int width, double probability, uint64_t counter);

// How the drafts (candidates) along one path of a window compare with the target's tokens.
struct Comparison {
  int candidates;
  int matched;
  bool is_dependent;  // a later window in flight continues these candidates
  int available;      // the target's tokens: one more than `matched`, unless the reply ends first
};

// What to keep of a verified window.
struct Settlement {
  bool is_fully_accepted;
  int credited;    // candidates that count as accepted
  int committed;   // tokens that the reply gains
  bool continues;  // the later windows stay valid

  bool operator==(const Settlement&) const = default;
};

Settlement settle(const Comparison& comparison, double threshold);

}  // namespace hunch
