#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "hunch/request.h"
#include "sampling/top_k.h"

namespace hunch {

// Throws for a setting outside its range, and names it.
void validate(const Sampling& sampling, int vocabulary);

// Gumbel-max sampling. It has no running state: the token depends only on the logits, the tokens before it and the
// seed, so any node of a draft tree can be sampled just as plain decoding would. Immutable and thread-safe.
class Sampler {
 public:
  Sampler(Sampling options, uint64_t seed) : options_(std::move(options)), seed_(seed) {}

  // The token that follows `context`. A constraint applies before the filters. Throws if it allows no token, or if no
  // logit is a finite number.
  Token sample(std::span<const float> logits, std::span<const Token> context,
               const Constraint* constraint = nullptr) const;

 private:
  bool has_penalties() const;
  void adjust(std::vector<float>& logits, std::span<const Token> context) const;
  std::vector<Logit> filter(std::span<const float> logits) const;

  Sampling options_;
  uint64_t seed_;
};

}  // namespace hunch
