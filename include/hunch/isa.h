#pragma once

#include <string_view>

namespace hunch {

// The instruction sets that kernels exist for. All give the same output.
enum class Isa { scalar, avx2, avx512 };

std::string_view isa_name(Isa isa);
bool isa_available(Isa isa);  // on this CPU
Isa best_isa();

}  // namespace hunch
