#pragma once

#include <algorithm>
#include <optional>

// How a ring of machines changes what drafts cost. On one machine the defaults apply, and none of this matters.
namespace hunch {

// The time until the next answer comes from the other machines. Drafting and sending within it delay nothing.
struct IdleTime {
  double milliseconds;
  double restart_probability = 0;  // that the answer cancels the passes in flight, so that a new one is needed at once
  double blocking_share = 0;       // of a pass's work, for which it holds up the next pass; 0 sends every draft
  bool is_shared = false;          // with other requests, whose certain tokens no draft may hold up

  // Whether to send a pass of drafts alone, after `spent` milliseconds of drafting. It has `work` milliseconds of work
  // and is expected to give `tokens`, and verification reaches it with `reach_probability`. If so, sending it early has
  // gained the rest of the idle time. But if it outlasts the idle time, it may hold up a pass that is certainly needed.
  bool is_worth_sending(double spent, double work, double tokens, double reach_probability) const {
    // The least that justifies a place in the ring which another request's token might have had.
    constexpr double kMinSharedTokens = 0.5;
    if (blocking_share == 0) return true;
    const double left = milliseconds - spent;
    const double overrun = blocking_share * work - left;
    if (is_shared) return overrun <= 0 && tokens >= kMinSharedTokens;
    const double still_restarts = std::max(restart_probability - reach_probability, 0.0);
    return overrun <= 0 || reach_probability * left >= still_restarts * overrun;
  }
};

// When passes overlap, each costs `factor` times its work, plus `wait` milliseconds.
struct PassOverlap {
  double factor = 1;
  double wait = 0;
  double delay = 0;            // on the links, which a rejected draft costs on top of a pass
  double margin = 0;           // the share of a round's time that the neural drafter must save, to be asked
  double min_probability = 0;  // of a draft that pays for its time on the links
  // If set, the pass has no roots: its nodes hang from drafts that are still in flight.
  std::optional<IdleTime> idle;
};

}  // namespace hunch
