#pragma once

#include "hub/convert/mover.h"

// What DeepSeek's mixtures share with those that followed them.
namespace hunch::hub {

// The router's keys. Throws for a way to choose experts that they cannot express.
void plan_router(const Json& config, const std::string& architecture, Plan& plan);

// A layer's router, experts and shared expert, or its FFN if it has none.
void move_routed_ffn(const Json& config, const Mover& layer);

}  // namespace hunch::hub
