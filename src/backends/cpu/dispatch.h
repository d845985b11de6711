#pragma once

#include "backends/cpu/kernels/kernels.h"
#include "hunch/isa.h"

namespace hunch::cpu {

// Throws if this CPU lacks the instruction set.
const Kernels& kernels_for(Isa isa);

}  // namespace hunch::cpu
