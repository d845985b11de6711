#pragma once

#include <optional>

namespace hunch {

// The time before the next answer comes from other machines, in which drafting and sending delay nothing.
struct Gap {
  double milliseconds;
  double stake = 0;        // the chance that the answer calls for a new pass at once
  double share = 0;        // of a pass's work, which the next pass has to wait for; 0 sends every guess
  bool is_shared = false;  // with other requests, whose tokens no guess may hold up
};

// What a pass's rows cost when passes overlap: `factor` times their work, plus `wait`. The defaults are one machine's.
struct Outlook {
  double factor = 1;
  double wait = 0;
  double delay = 0;   // of the links, which a wrong guess costs on top of a pass
  double margin = 0;  // the share of a round's time that a costly drafter must save, to be asked
  // With this, the pass has no roots: its nodes hang from guesses that are still on their way.
  std::optional<Gap> gap;
};

}  // namespace hunch
