#pragma once

#include <optional>
#include <vector>

#include "distributed/planner/planner.h"
#include "distributed/ring/membership.h"
#include "distributed/ring/pass_sender.h"
#include "hunch/stages.h"

namespace hunch::ring {

// Which stages form the ring, in which order, and with which layers.
struct Layout : planner::Plan {
  std::vector<Member*> stages;
  std::vector<planner::Machine> machines;  // the coordinator, and then the stages
};

struct LayoutRequest {
  const planner::Demand& demand;
  planner::Machine coordinator;
  std::optional<planner::Ends> pinned;  // the user's division, which holds only while no stage is missing
  // The layout gets the longest context in this range that fits.
  int least_context;
  int most_context;
  const Layout* previous;  // null when the ring first forms
};

// Uses the members that are present, with spares for the absent. If the order of the stages is free, it measures the
// delays between them, and may then throw a Fault. Nothing if the model does not fit.
std::optional<Layout> choose_layout(const LayoutRequest& request, std::span<Member> members, Network& network,
                                    const Timeouts& timeouts);

// Tells each stage to load its layers, and does not wait, so that the coordinator can load its own layers meanwhile.
void start_loading(const Layout& layout, const Layers::Facts& facts);

// Waits for the stages, and compares their weights' hashes with this machine's file. Returns each stage's time for one
// token. Throws a Fault for a stage that fails.
std::vector<double> finish_loading(const Layout& layout, Layers& layers, const Timeouts& timeouts,
                                   const Reporter& reporter);

// The plan as the user sees it. `token_ms` and `links` have an entry for each machine. The coordinator's time leaves
// out the output head.
StagePlan describe_plan(const Layout& layout, const planner::Demand& demand, std::span<const double> token_ms,
                        std::span<const LinkSpeed> links, int width);

}  // namespace hunch::ring
