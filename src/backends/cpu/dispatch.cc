#include "backends/cpu/dispatch.h"

#include "base/error.h"

namespace hunch {

std::string_view isa_name(Isa isa) { return isa == Isa::avx512 ? "avx512" : isa == Isa::avx2 ? "avx2" : "scalar"; }

bool isa_available(Isa isa) {
#ifdef __x86_64__
  // Every CPU with AVX2 and FMA has F16C.
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  if (isa == Isa::avx2) return has_avx2;
  if (isa == Isa::avx512) {
    return has_avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512vnni");
  }
#endif
  return isa == Isa::scalar;
}

Isa best_isa() { return isa_available(Isa::avx512) ? Isa::avx512 : isa_available(Isa::avx2) ? Isa::avx2 : Isa::scalar; }

const cpu::Kernels& cpu::kernels_for(Isa isa) {
  if (!isa_available(isa)) {
    fail(ErrorKind::unsupported, "this CPU cannot run the {} kernels; its best are {}", isa_name(isa),
         isa_name(best_isa()));
  }
#ifdef __x86_64__
  if (isa == Isa::avx512) return avx512::kernels();
  if (isa == Isa::avx2) return avx2::kernels();
#endif
  return portable::kernels();
}

}  // namespace hunch
