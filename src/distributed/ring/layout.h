#pragma once

#include <optional>
#include <vector>

#include "distributed/ring/planner.h"
#include "distributed/ring/roster.h"

namespace hunch::ring {

// Which stages form the ring, in which order, and with which layers.
struct Layout {
  // Machine 0 is the coordinator, and machine i the stage i - 1.
  int first_layer(int machine) const { return machine == 0 ? 0 : ends[machine - 1]; }

  std::vector<Member*> stages;
  std::vector<Machine> machines;
  Ends ends;
  int context = 0;
};

struct LayoutRequest {
  const Demand& demand;
  Machine coordinator;
  std::optional<Ends> pinned;  // for as many stages as the user named
  // The longest context that fits is taken.
  int least_context;
  int most_context;
  const Layout* previous;  // if there was one
};

// Uses the members that are present, with spares for the absent. Measures delays where the order is open, and may then
// throw a Fault. Nothing if the model does not fit.
std::optional<Layout> choose_layout(const LayoutRequest& request, std::span<Member> members, Network& network,
                                    const Patience& patience);

}  // namespace hunch::ring
