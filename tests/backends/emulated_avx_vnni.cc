// The AVX-VNNI kernels, with their two new instructions emulated, so that a CPU with AVX2 can check their results.

#include <immintrin.h>
#include <simde/x86/avx512/dpbusd.h>

namespace {

[[gnu::noinline]] __m256i dot_256(__m256i sum, __m256i a, __m256i b) { return simde_mm256_dpbusd_epi32(sum, a, b); }

}  // namespace

#define _mm256_dpbusd_avx_epi32 dot_256
#define _mm256_dpwssd_avx_epi32(sum, a, b) _mm256_add_epi32(sum, _mm256_madd_epi16(a, b))
#define HUNCH_SLOW_KERNELS
#define avx_vnni emulated_avx_vnni
#include "backends/cpu/kernels/avx_vnni/kernels.cc"  // NOLINT(bugprone-suspicious-include)
