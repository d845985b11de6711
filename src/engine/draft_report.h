#pragma once

#include <span>

#include "engine/generation.h"
#include "speculate/speculator.h"

namespace hunch {

// Tells a generation how a verified tree fared: for its timings, the names on its latest tokens, and its `on_tree`.
// `path` has the accepted nodes, from the root.
void report_draft(const Draft& draft, std::span<const int> path, const Speculator& speculator, Generation& generation);

}  // namespace hunch
