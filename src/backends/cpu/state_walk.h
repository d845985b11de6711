#pragma once

#include <span>
#include <vector>

#include "backends/local_stage.h"

namespace hunch::cpu {

// The order in which one segment's nodes pass through a recurrent state. Each starts from its parent's state, and the
// walk is depth first, with the largest subtree last and in place, so that it needs few spare states.
struct StateWalk {
  static constexpr int kCommitted = -1;  // in place of a spare state's number
  static constexpr int kNone = -1;

  struct Visit {
    int row;   // of the pass; none for an ancestor from an earlier pass, whose update is replayed
    int slot;  // none for a certain node
    int from;
    int to;
  };

  int first_row;
  int certain = 0;
  int spares = 0;
  std::vector<Visit> visits;
};

// One for each segment.
std::vector<StateWalk> plan_walks(std::span<const Placement> rows);

}  // namespace hunch::cpu
