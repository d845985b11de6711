#pragma once

#include <array>
#include <string_view>

namespace hunch {

// The instruction sets that kernels exist for. All give the same output.
enum class Isa { scalar, avx2, avx512, avx_vnni, neon, neon_i8mm };

// Best first.
inline constexpr std::array kAllIsas = {Isa::avx512, Isa::avx_vnni, Isa::avx2, Isa::neon_i8mm, Isa::neon, Isa::scalar};

std::string_view isa_name(Isa isa);
bool isa_available(Isa isa);  // on this CPU
Isa best_isa();

}  // namespace hunch
