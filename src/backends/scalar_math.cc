#include "backends/scalar_math.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/exact_math.h"

namespace hunch::scalar {
namespace {

using namespace contract;

// Defined for every float, unlike a cast.
int round_within(float value, int low, int high) {
  const auto rounded =
      static_cast<int32_t>(std::bit_cast<uint32_t>(value + kRounder) - std::bit_cast<uint32_t>(kRounder));
  return std::clamp(rounded, low, high);
}

}  // namespace

float exp(float x) {
  if (x < kExpLow) return 0;
  if (x > kExpHigh) x = kExpHigh;
  const float rounded = std::fma(x, kLog2E, kRounder);
  const float n = rounded - kRounder;
  const float r = std::fma(n, -kLn2Low, std::fma(n, -kLn2High, x));
  float polynomial = 0;
  for (const float term : kExpTerms) polynomial = std::fma(polynomial, r, term);
  return polynomial * std::bit_cast<float>((std::bit_cast<uint32_t>(rounded) + 127) << 23);
}

float gated(Activation activation, float gate, float value) {
  switch (activation) {
    case Activation::silu:
      break;
    case Activation::gelu:
      return gate / (1 + exp(-(gate * std::fma(gate * gate, kGeluCubic, kGeluLinear)))) * value;
    case Activation::gelu_erf: {
      const float size = gate < 0 ? 0 - gate : gate, t = 1 / std::fma(size, kTailSlope, 1.0f);
      float polynomial = 0;
      for (const float term : kTailTerms) polynomial = std::fma(polynomial, t, term);
      return ((gate < 0 ? 0 : gate) - size * (t * polynomial * exp(size * size * -0.5f))) * value;
    }
    case Activation::sigmoid:
      return value / (1 + exp(-gate));
    case Activation::relu:
      return (gate < 0 ? 0 : gate) * value;
    case Activation::identity:
      return gate * value;
    case Activation::clamped_silu:
      gate = std::min(gate, kClampedLimit);
      return gate / (1 + exp(-(gate * kClampedSlope))) * (std::clamp(value, -kClampedLimit, kClampedLimit) + 1);
  }
  return gate / (1 + exp(-gate)) * value;
}

void limit_gates(std::span<float> gates, float* values, float limit) {
  for (size_t i = 0; i < gates.size(); ++i) {
    gates[i] = std::min(gates[i], limit);
    values[i] = std::clamp(values[i], -limit, limit);
  }
}

float query_scale(const Scoring& scoring, int head_width, int position) {
  const float scale = scoring.scale ? *scoring.scale : 1 / std::sqrt(static_cast<float>(head_width));
  if (scoring.growth == 0) return scale;
  const int periods = position / scoring.growth_period;
  return scale * static_cast<float>(1 + scoring.growth * exact::log(1 + periods));
}

Normaliser with_sink(float maximum, float total, float sink) {
  const float highest = std::max(maximum, sink);
  const float keep = exp(maximum - highest);
  return {keep, total * keep + exp(sink - highest)};
}

float softplus(float x) {
  constexpr float kLinearFrom = 20;  // where softplus is its argument, to a float's precision
  return x < kLinearFrom ? static_cast<float>(exact::log(1 + exact::exp(x))) : x;
}

void softmax(std::span<float> scores) {
  const float highest = std::ranges::max(scores);
  float total = 0;
  for (float& score : scores) total += score = exp(score - highest);
  for (float& score : scores) score /= total;
}

std::vector<float> by_tap(const gguf::Tensor& kernel) {
  const std::vector<float> by_channel = kernel.read_floats();
  std::vector<float> weights(by_channel.size());
  for (size_t i = 0; i < weights.size(); ++i)
    weights[i % kernel.width() * kernel.rows() + i / kernel.width()] = by_channel[i];
  return weights;
}

QuantizedBlock quantize(const float* block, bool limit_pairs) {
  const auto [low, high] = std::minmax_element(block, block + kBlock);
  const float extreme = *high > -*low ? *high : *low;
  if (std::fabs(extreme) <= kTinyActivation) return {};

  QuantizedBlock result{extreme / -128, {}};
  const float factor = -128 / extreme;
  for (int i = 0; i < kBlock; i += 2) {
    const float first = block[i] * factor;
    const float second = block[i + 1] * factor;
    int a = round_within(first, -128, 127);
    int b = round_within(second, -128, 127);
    if (limit_pairs && std::abs(a + b) > kPairLimit) {
      a = 2 * round_within(first * 0.5f, -64, 63);
      b = 2 * round_within(second * 0.5f, -64, 63);
    }
    result.values[i] = static_cast<int8_t>(a);
    result.values[i + 1] = static_cast<int8_t>(b);
  }
  return result;
}

void remainder_of(std::span<const float> row, const gguf::Coding& coding, float* out) {
  for (size_t first = 0; first < row.size(); first += kBlock) {
    const auto [scale, values] = quantize(&row[first], coding.peak > kMaxUnpairedWeight);
    for (int i = 0; i < kBlock; ++i) *out++ = row[first + i] - scale * static_cast<float>(values[i]);
  }
}

int16_t round_to_short(float value) { return static_cast<int16_t>(round_within(value, INT16_MIN, INT16_MAX)); }

float round_to_limit(std::span<const float> values, float limit, int16_t* out) {
  float largest = 0;
  for (const float value : values) largest = std::max(largest, std::fabs(value));
  const float factor = largest > kTinyActivation ? limit / largest : 0;
  for (const float value : values) *out++ = round_to_short(value * factor);
  return largest / limit;
}

void append_turns(const Rope& rope, int position, Offsets offsets, bool is_long, std::vector<float>& turns) {
  const std::vector<double>& frequencies = rope.frequencies_for(is_long);
  for (size_t i = 0; i < frequencies.size(); ++i) {
    const Axis axis = rope.axes.empty() ? Axis::time : rope.axes[i];
    const int offset = axis == Axis::time ? offsets.time : axis == Axis::row ? offsets.row : offsets.column;
    const exact::SinCos turn = exact::sincos((position + offset + rope.shift) * frequencies[i]);
    turns.push_back(static_cast<float>(turn.cos * rope.magnitude));
    turns.push_back(static_cast<float>(turn.sin * rope.magnitude));
  }
}

void rotate(float* head, const Rope& rope, std::span<const float> turns) {
  const size_t step = rope.pairs_halves ? 1 : 2;
  const size_t partner = rope.pairs_halves ? turns.size() / 2 : 1;
  head += rope.first;
  for (size_t i = 0; i < turns.size(); i += 2, head += step) {
    const float x = head[0];
    const float y = head[partner];
    head[0] = x * turns[i] - y * turns[i + 1];
    head[partner] = y * turns[i] + x * turns[i + 1];
  }
}

}  // namespace hunch::scalar
