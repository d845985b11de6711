#pragma once

#include <memory>

#include "backends/cpu/step.h"

namespace hunch::cpu {

// One kernel for prefill, decoding and trees: each node takes one step from its parent's state.
std::unique_ptr<Step> delta_net_step(const Op& op);

}  // namespace hunch::cpu
