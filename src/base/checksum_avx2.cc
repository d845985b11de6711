#include "base/checksum.h"

// xxHash picks its vector code by the compiler's flags.
#define XXH_INLINE_ALL
#include <xxhash.h>

namespace hunch {

uint64_t checksum_with_avx2(const void* bytes, size_t size) { return XXH3_64bits(bytes, size); }

}  // namespace hunch
