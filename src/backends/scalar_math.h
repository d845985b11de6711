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

float gated(Activation activation, float gate, float value);

// What a query at this position is multiplied by.
float query_scale(const Scoring& scoring, int head_width, int position);

// A softmax's weighted values are multiplied by `keep`, and then divided by `total`.
struct Normaliser {
  float keep;
  float total;
};
// For a softmax with this maximum and total, once a sink has joined it.
Normaliser with_sink(float maximum, float total, float sink);

struct Route {
  int expert;
  float weight;
};
// The experts with the best scores, best first and the lower index first among equals, with a softmax over them.
void route(std::span<const float> scores, std::span<Route> chosen);

// What a recurrent head's state is multiplied by.
float decay(float input, float rate, float bias);

struct QuantizedBlock {
  float scale;
  std::array<int8_t, contract::kBlock> values;
};

// The value of largest magnitude becomes -128; the negative one, if two tie. `limit_pairs` applies kPairLimit.
QuantizedBlock quantize(const float* block, bool limit_pairs);

// To nearest with ties to even, and saturating.
int16_t round_to_short(float value);
// Scales the values so that their largest magnitude is `limit`, and rounds them. Returns what undoes the scaling.
float round_to_limit(std::span<const float> values, float limit, int16_t* out);

// Appends the cosine and the sine of each of the rope's angles at `position`.
void append_turns(const Rope& rope, int position, bool is_long, std::vector<float>& turns);

// Rotates one head in place by such turns.
void rotate(float* head, const Rope& rope, std::span<const float> turns);

}  // namespace hunch::scalar
