#pragma once

#include <cstdint>
#include <string_view>

namespace hunch {

// SplitMix64's finaliser: a bijection in which every input bit reaches every output bit. It maps 0 to 0. The sampling
// noise is built on it, so it can never change.
constexpr uint64_t mix_bits(uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

// XXH64, which is the same on every platform.
uint64_t hash_bytes(std::string_view bytes, uint64_t seed = 0);

}  // namespace hunch
