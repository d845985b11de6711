#include "base/hash.h"

// The header-only form, so that programs that link hunch need not link xxHash.
#define XXH_INLINE_ALL
#include <xxhash.h>

namespace hunch {

uint64_t hash_bytes(std::string_view bytes, uint64_t seed) { return XXH64(bytes.data(), bytes.size(), seed); }

}  // namespace hunch
