#include "backends/cpu/dispatch.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/system.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace hunch {
namespace {

using cpu::Kernels;

[[maybe_unused]] Kernels with(Kernels kernels, const cpu::QuantizedKernels& better) {
  kernels.quantized = better;
  return kernels;
}

// Null if this CPU cannot run them.
const Kernels* find_kernels(Isa isa) {
  if (isa == Isa::scalar) return &cpu::portable::kernels();
#if defined(__x86_64__)
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return nullptr;  // F16C comes with these
  if (isa == Isa::avx2) return &cpu::avx2::kernels();
  if (isa == Isa::avx512 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512vnni")) {
    static const Kernels kKernels = [] {
      Kernels kernels = cpu::avx512::kernels();
      // The long lead that Zen 4 needs costs Ice Lake an eighth of its bandwidth.
      if (__builtin_cpu_is("intel")) kernels.quantized.prefetch.bytes = cpu::Prefetch{}.bytes;
      return kernels;
    }();
    return &kKernels;
  }
  unsigned features = 0;
  unsigned other = 0;
  if (isa == Isa::avx_vnni && __get_cpuid_count(7, 1, &features, &other, &other, &other) != 0 &&
      (features & bit_AVXVNNI) != 0) {
    static const Kernels kKernels = with(cpu::avx2::kernels(), cpu::avx_vnni::quantized_kernels());
    return &kKernels;
  }
#elif defined(__aarch64__)
  if (!os::has_arm_feature(os::ArmFeature::dotprod)) return nullptr;
  if (isa == Isa::neon) return &cpu::neon::kernels();
  if (isa == Isa::neon_i8mm && os::has_arm_feature(os::ArmFeature::i8mm)) {
    static const Kernels kKernels = with(cpu::neon::kernels(), cpu::neon_i8mm::quantized_kernels());
    return &kKernels;
  }
#endif
  return nullptr;
}

}  // namespace

std::string_view isa_name(Isa isa) {
  constexpr std::array<std::string_view, kAllIsas.size()> kNames = {"scalar",   "avx2", "avx512",
                                                                    "avx-vnni", "neon", "neon-i8mm"};
  return kNames.at(static_cast<size_t>(isa));
}

bool isa_available(Isa isa) { return find_kernels(isa) != nullptr; }

Isa best_isa() { return *std::ranges::find_if(kAllIsas, isa_available); }

const Kernels& cpu::kernels_for(Isa isa) {
  const Kernels* kernels = find_kernels(isa);
  if (kernels == nullptr) {
    fail(ErrorKind::unsupported, "this CPU cannot run the {} kernels; its best are {}", isa_name(isa),
         isa_name(best_isa()));
  }
  return *kernels;
}

}  // namespace hunch
