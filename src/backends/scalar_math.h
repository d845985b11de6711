#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "backends/contract.h"
#include "graph/ops.h"
#include "graph/stage.h"

// The scalar definitions of the contract's arithmetic that more than one back end uses.
namespace hunch::scalar {

float exp(float x);

float gated(Activation activation, float gate, float value);

// As op::Experts::limit.
void limit_gates(std::span<float> gates, float* values, float limit);

// What a query at this position is multiplied by.
float query_scale(const Scoring& scoring, int head_width, int position);

// A softmax's weighted values are multiplied by `keep`, and then divided by `total`.
struct Normaliser {
  float keep;
  float total;
};
// For a softmax with this maximum and total, once a sink has joined it.
Normaliser with_sink(float maximum, float total, float sink);

float softplus(float x);
void softmax(std::span<float> scores);

// What a recurrent head's state is multiplied by.
inline float decay(float input, float rate, float bias) { return exp(rate * softplus(input + bias)); }

// A number that stands for an index below `count`. One from a damaged file or another machine may not, and gives 0.
inline int as_index(float number, int64_t count) {
  return number >= 0 && static_cast<double>(number) < static_cast<double>(count) ? static_cast<int>(number) : 0;
}

// A convolution's kernel as [tap][channel].
std::vector<float> by_tap(const gguf::Tensor& kernel);

struct QuantizedBlock {
  float scale;
  std::array<int8_t, contract::kBlock> values;
};

// The value of largest magnitude becomes -128; the negative one, if two tie. `limit_pairs` applies kPairLimit.
QuantizedBlock quantize(const float* block, bool limit_pairs);

// What quantising takes from a row that is to be multiplied by weights of this coding.
void remainder_of(std::span<const float> row, const gguf::Coding& coding, float* out);

// To nearest with ties to even, and saturating.
int16_t round_to_short(float value);
// Scales the values so that their largest magnitude is `limit`, and rounds them. Returns what undoes the scaling.
float round_to_limit(std::span<const float> values, float limit, int16_t* out);

// Appends the cosine and the sine of each of the rope's angles at `position`.
void append_turns(const Rope& rope, int position, Offsets offsets, bool is_long, std::vector<float>& turns);

// Rotates one head in place by such turns.
void rotate(float* head, const Rope& rope, std::span<const float> turns);

}  // namespace hunch::scalar
