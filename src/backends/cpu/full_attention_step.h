#pragma once

#include <memory>

#include "backends/cpu/step.h"

namespace hunch::cpu {

// As op::FullAttention.
std::unique_ptr<Step> full_attention_step(const Op& op);

}  // namespace hunch::cpu
