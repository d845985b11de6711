#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "backends/contract.h"
#include "graph/ops.h"

// The scalar definitions of the contract's arithmetic that more than one back end uses.
namespace hunch::scalar {

float exp(float x);

struct QuantizedBlock {
  float scale;
  std::array<int8_t, contract::kBlock> values;
};

// The value of largest magnitude becomes -128; the negative one, if two tie. `limit_pairs` applies kPairLimit.
QuantizedBlock quantize(const float* block, bool limit_pairs);

// Appends the cosine and the sine of each of the rope's angles at `position`.
void append_turns(const Rope& rope, int position, std::vector<float>& turns);

// Rotates one head in place by such turns.
void rotate(float* head, const Rope& rope, std::span<const float> turns);

}  // namespace hunch::scalar
