#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "hunch/request.h"
#include "sampling/token_counts.h"
#include "sampling/top_k.h"

namespace hunch {

// Throws for a setting outside its range, and names it.
void validate(const Sampling& sampling, int vocabulary);

// Gumbel-max sampling. The token depends only on the logits, the tokens before it and the seed, so any node of a draft
// tree can be sampled just as plain decoding would.
class Sampler {
 public:
  // The reply begins after `prompt_size` tokens.
  Sampler(Sampling options, uint64_t seed, size_t prompt_size = 0);

  // Every later context begins with this one, so the penalties need not count it again. Changes only the speed.
  void settle(std::span<const Token> context);

  // The token that follows `context`. Throws if no logit is a finite number.
  Token sample(std::span<const float> logits, std::span<const Token> context) const;
  // The constraint applies before the filters. Returns nothing if it allows only tokens that are banned.
  std::optional<Token> sample(std::span<const float> logits, std::span<const Token> context,
                              const Constraint& constraint) const;

 private:
  bool penalises_repeats() const { return options_.repeat_penalty != 1; }
  bool penalises_uses() const { return options_.frequency_penalty != 0 || options_.presence_penalty != 0; }
  std::vector<float> adjusted(std::span<const float> logits, std::span<const Token> context) const;
  Token draw(std::span<const float> logits, size_t position) const;
  std::vector<Logit> filter(std::span<const float> logits) const;

  Sampling options_;
  uint64_t seed_;
  TokenCounts repeats_;  // of the settled context, for the repeat penalty
  TokenCounts uses_;     // and for the other two
};

}  // namespace hunch
