#pragma once

#include <span>

#include "engine/epoch.h"
#include "engine/generation.h"

namespace hunch {

// Counts the epoch's nodes from `first` on as drafted.
void report_sent(const Epoch& epoch, int first, Timings& timings);

// Tells a generation how the epoch's oldest window fared: for its timings, the names on its latest tokens, and its
// `on_tree`. It has gained `kept` tokens, of which the first are the `accepted` nodes.
void report_verified(const Epoch& epoch, std::span<const int> accepted, int kept, const Speculator& speculator,
                     Generation& generation);

}  // namespace hunch
