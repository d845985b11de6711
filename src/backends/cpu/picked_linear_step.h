#pragma once

#include <memory>

#include "backends/cpu/step.h"
#include "backends/cpu/weight_store.h"

namespace hunch::cpu {

std::unique_ptr<Step> picked_linear_step(const op::PickedLinear& picked, Value input, Value result,
                                         WeightStore& weights);

}  // namespace hunch::cpu
