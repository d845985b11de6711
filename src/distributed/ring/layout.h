#pragma once

#include <optional>
#include <vector>

#include "distributed/planner/planner.h"
#include "distributed/ring/roster.h"

namespace hunch::ring {

// Which stages form the ring, in which order, and with which layers.
struct Layout : planner::Plan {
  std::vector<Member*> stages;
  std::vector<planner::Machine> machines;  // the coordinator, and then the stages
};

struct LayoutRequest {
  const planner::Demand& demand;
  planner::Machine coordinator;
  std::optional<planner::Ends> pinned;  // for as many stages as the user named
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
