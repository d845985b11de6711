#pragma once

#include "hub/convert/mover.h"

namespace hunch::hub {

struct Mamba2Sizes {
  int64_t heads;
  int64_t head_size;
  int64_t groups;
  int64_t state;
  int64_t taps;
};

// Throws for a limit on the time steps.
void plan_mamba2(const Json& config, const Mamba2Sizes& sizes, const std::string& architecture, Plan& plan);
void move_mamba2(const Mover& block, const Mamba2Sizes& sizes, int64_t width);

}  // namespace hunch::hub
