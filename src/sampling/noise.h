#pragma once

#include <cstdint>

#include "base/exact_math.h"
#include "base/hash.h"
#include "hunch/types.h"

namespace hunch {

// The Gumbel noise for the token at one position of a sequence, counting the prompt from 0. It is a pure function of
// (seed, position, token), so drafts cannot disturb it. Part of the numerical contract: it can never change.
class Noise {
 public:
  Noise(uint64_t seed, uint64_t position) : key_(mix_bits(mix_bits(seed + kStride) + kStride * (position + 1))) {}

  double uniform(Token token) const {
    return (static_cast<double>(mix_bits(key_ + kStride * (static_cast<uint64_t>(token) + 1)) >> 12) + 0.5) * 0x1p-52;
  }
  double gumbel(Token token) const { return -exact::log(-exact::log(uniform(token))); }

 private:
  static constexpr uint64_t kStride = 0x9e3779b97f4a7c15;  // 2^64 over the golden ratio

  uint64_t key_;
};

}  // namespace hunch
