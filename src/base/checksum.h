#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace hunch {

// XXH3, which is the same on every platform and keeps up with reading from memory.
uint64_t checksum(std::span<const std::byte> bytes);

// The same, from the one file that is compiled for AVX2. Only on x86-64.
uint64_t checksum_with_avx2(const void* bytes, size_t size);

}  // namespace hunch
