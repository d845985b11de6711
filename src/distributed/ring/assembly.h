#pragma once

#include <memory>

#include "distributed/ring/circuit.h"
#include "distributed/ring/layout.h"
#include "hunch/stages.h"

// The steps from a layout to a working ring. Each throws a Fault for a stage that fails.
namespace hunch::ring {

// Only sends the orders, so that the coordinator can load its own layers meanwhile.
void start_loading(const Layout& layout, const Layers::Facts& facts);

// Compares the stages' weights with this machine's file. Returns each stage's time for one token.
std::vector<double> finish_loading(const Layout& layout, Layers& layers, const Patience& patience,
                                   const Reporter& reporter);

// `token_ms` and `links` are by machine, and the coordinator's time is that of its layers alone.
StagePlan describe_plan(const Layout& layout, const planner::Demand& demand, std::span<const double> token_ms,
                        std::span<const LinkSpeed> links, int width);

}  // namespace hunch::ring
