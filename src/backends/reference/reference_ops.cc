#include "backends/reference/reference_ops.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "backends/nibbles.h"
#include "backends/scalar_math.h"
#include "base/arithmetic.h"
#include "base/half.h"

namespace hunch::reference {
namespace {

using contract::kBlock;
using contract::kLanes;
using Lanes = std::array<float, kLanes>;

float fold(Lanes lanes) {
  for (int half = kLanes / 2; half > 0; half /= 2) {
    for (int i = 0; i < half; ++i) lanes[i] += lanes[i + half];
  }
  return lanes[0];
}

Row quantized_linear(const Row& x, const Matrix& weight) {
  const gguf::Format& format = gguf::format_of(weight.info.type);
  const gguf::Coding& coding = format.coding();
  std::vector<scalar::QuantizedBlock> inputs;
  for (size_t first = 0; first < x.size(); first += kBlock)
    inputs.push_back(scalar::quantize(&x[first], coding.peak > contract::kMaxUnpairedWeight));

  Row y(weight.info.rows());
  std::vector<gguf::Codes> blocks(inputs.size());
  for (int output = 0; output < y.size(); ++output) {
    format.split(weight.stored_row(output), blocks);
    for (int first = 0; first < x.size(); first += coding.run) {
      const gguf::Codes& block = blocks[first / kBlock];
      const scalar::QuantizedBlock& input = inputs[first / kBlock];
      const int run = first % kBlock / coding.run;
      int products = 0;
      int values = 0;
      for (int i = run * coding.run; i < (run + 1) * coding.run; ++i) {
        products += gguf::level_of(coding, block.codes[i]) * input.values[i];
        values += input.values[i];
      }
      y[output] = std::fma(static_cast<float>(products), gguf::run_scale(coding, block, run) * input.scale, y[output]);
      if (coding.has_minimums)
        y[output] = std::fma(gguf::run_minimum(block, run), input.scale * static_cast<float>(values), y[output]);
    }
  }
  return y;
}

Row float_linear(const Row& x, const Matrix& weight) {
  Row y(weight.info.rows());
  for (int output = 0; output < y.size(); ++output) {
    const Row w = weight.row(output);
    for (size_t i = 0; i < x.size(); ++i) y[output] = std::fma(w[i], x[i], y[output]);
  }
  return y;
}

// A softmax over some keys, not yet divided.
struct Partial {
  float maximum;
  float total;
  Row weighted;
};

struct Query {
  Row scaled;
  // For keys in a quantised cache:
  std::vector<int16_t> rounded = std::vector<int16_t>(scaled.size());
  float scale = scalar::round_to_limit(scaled, contract::kMaxShort, rounded.data());
};

float score(const Query& query, const CachedHeads& keys, size_t offset) {
  const size_t width = query.scaled.size();
  float sum = 0;
  if (keys.scales.empty()) {
    for (size_t c = 0; c < width; ++c) sum = std::fma(query.scaled[c], keys.numbers[offset + c], sum);
    return sum;
  }
  for (size_t first = 0; first < width; first += kBlock) {
    int64_t products = 0;
    for (size_t c = first; c < std::min(first + kBlock, width); ++c)
      products += query.rounded[c] * static_cast<int>(keys.numbers[offset + c]);
    sum = std::fma(static_cast<float>(products), keys.scales[offset + first], sum);
  }
  return sum * query.scale;
}

float weigh(std::span<const float> weights, std::span<const CacheEntry* const> entries, size_t channel) {
  if (entries[0]->values.scales.empty()) {
    float sum = 0;
    for (size_t key = 0; key < entries.size(); ++key)
      sum = std::fma(weights[key], entries[key]->values.numbers[channel], sum);
    return sum;
  }
  float largest = 0;
  for (const CacheEntry* entry : entries) largest = std::max(largest, entry->values.scales[channel]);
  const float factor = largest > 0 ? contract::kMaxShort / largest : 0;
  int64_t sum = 0;
  for (size_t key = 0; key < entries.size(); ++key) {
    const Row &levels = entries[key]->values.numbers, &scales = entries[key]->values.scales;
    sum += scalar::round_to_short(weights[key] * (scales[channel] * factor)) * static_cast<int>(levels[channel]);
  }
  return static_cast<float>(sum) * (largest / contract::kMaxShort);
}

Partial attend_chunk(const Query& query, std::span<const CacheEntry* const> entries, int offset, int hidden) {
  Row weights(entries.size(), -std::numeric_limits<float>::infinity());
  for (size_t key = hidden; key < entries.size(); ++key) weights[key] = score(query, entries[key]->keys, offset);
  Partial chunk{*std::max_element(weights.begin(), weights.end()), 0, Row(query.scaled.size())};
  Lanes totals{};
  for (size_t key = 0; key < entries.size(); ++key)
    totals[key % kLanes] += weights[key] = scalar::exp(weights[key] - chunk.maximum);
  chunk.total = fold(totals);
  for (size_t c = 0; c < chunk.weighted.size(); ++c)
    chunk.weighted[c] = weigh(std::span(weights).subspan(hidden), entries.subspan(hidden), offset + c);
  return chunk;
}

void merge(Partial& earlier, const Partial& later) {
  const float maximum = std::max(earlier.maximum, later.maximum);
  const float keep = scalar::exp(earlier.maximum - maximum);
  const float take = scalar::exp(later.maximum - maximum);
  earlier.maximum = maximum;
  earlier.total = earlier.total * keep + later.total * take;
  for (size_t c = 0; c < earlier.weighted.size(); ++c) {
    earlier.weighted[c] = earlier.weighted[c] * keep + later.weighted[c] * take;
  }
}

float round_block(std::span<const float> block, CacheType type, int16_t* levels) {
  if (type == CacheType::q8_0) return scalar::round_to_limit(block, contract::kMaxCacheLevel, levels);
  std::array<uint8_t, kBlock> nibbles{};
  const float scale = scalar::round_to_nibbles(block, nibbles.data());
  for (size_t i = 0; i < block.size(); ++i) levels[i] = int16_t{contract::kNibbleLevels[nibbles[i]]};
  return scale;
}

Row convolve(const std::vector<Row>& inputs, const Row& weights) {
  Row y(inputs[0].size());
  for (size_t c = 0; c < y.size(); ++c) {
    for (size_t tap = 0; tap < inputs.size(); ++tap)
      y[c] = std::fma(weights[c * inputs.size() + tap], inputs[tap][c], y[c]);
    y[c] = scalar::gated(Activation::silu, y[c], 1);
  }
  return y;
}

// A key times one column of a state: a chain for the even channels, plus one for the odd.
float recall(std::span<const float> key, const float* column, int columns) {
  std::array<float, 2> sums{};
  for (size_t i = 0; i < key.size(); ++i) sums[i % 2] = std::fma(key[i], column[i * columns], sums[i % 2]);
  return sums[0] + sums[1];
}

}  // namespace

Row Matrix::row(int index) const {
  Row values(info.width());
  gguf::format_of(info.type).decode(stored_row(index), values);
  return values;
}

Row rms_norm(const Row& x, const Row& gain, int width, float epsilon) {
  Row y;
  while (y.size() < x.size()) {
    const auto run = std::span(x).subspan(y.size(), width);
    Lanes squares{};
    for (size_t i = 0; i < run.size(); ++i) squares[i % kLanes] = std::fma(run[i], run[i], squares[i % kLanes]);
    const float factor = 1 / std::sqrt(fold(squares) / static_cast<float>(run.size()) + epsilon);
    for (size_t i = 0; i < run.size(); ++i) y.push_back(run[i] * factor * gain[y.size() % gain.size()]);
  }
  return y;
}

Row layer_norm(Row x, const Row& gain, const Row& bias, float epsilon) {
  const auto size = static_cast<float>(x.size());
  Lanes sums{}, squares{};
  for (size_t i = 0; i < x.size(); ++i) sums[i % kLanes] += x[i];
  const float mean = fold(sums) / size;
  for (float& value : x) value -= mean;
  for (size_t i = 0; i < x.size(); ++i) squares[i % kLanes] = std::fma(x[i], x[i], squares[i % kLanes]);
  const float factor = 1 / std::sqrt(fold(squares) / size + epsilon);
  for (size_t i = 0; i < x.size(); ++i) x[i] = std::fma(x[i] * factor, gain[i], bias[i]);
  return x;
}

Row linear(const Row& x, const Matrix& weight) {
  Row y = gguf::format_of(weight.info.type).coding_id ? quantized_linear(x, weight) : float_linear(x, weight);
  for (float& value : y) value *= weight.info.factor;
  return y;
}

Row gated(Activation activation, const Row& gates, Row values) {
  const size_t run = values.size() / gates.size();
  for (size_t i = 0; i < values.size(); ++i) values[i] = scalar::gated(activation, gates[i / run], values[i]);
  return values;
}

Row soft_cap(Row x, float limit) {
  for (float& value : x) {
    const float power = scalar::exp(value * (-2 / limit));
    value = (1 - power) / (1 + power) * limit;
  }
  return x;
}

CachedHeads cached(Row heads, int head_width, CacheType type) {
  if (type == CacheType::f16) {
    for (float& value : heads) value = f16_to_float(float_to_f16(value));
    return {heads, {}};
  }
  CachedHeads rounded{.is_rotated = type == CacheType::q4_0};
  for (size_t first = 0; rounded.is_rotated && first < heads.size(); first += head_width)
    scalar::hadamard_rotate(std::span(heads).subspan(first, head_width));
  while (rounded.numbers.size() < heads.size()) {
    const size_t first = rounded.numbers.size();
    std::vector<int16_t> levels(std::min<size_t>(kBlock, head_width - first % head_width));
    const float scale = round_block({&heads[first], levels.size()}, type, levels.data());
    rounded.numbers.insert(rounded.numbers.end(), levels.begin(), levels.end());
    rounded.scales.resize(rounded.numbers.size(), f16_to_float(float_to_f16(scale)));
  }
  return rounded;
}

Row attend(std::span<const float> query, float scale, std::span<const CacheEntry* const> entries, int offset, int first,
           std::optional<float> sink) {
  Row scaled(query.begin(), query.end());
  for (float& value : scaled) value *= scale;
  if (entries.back()->keys.is_rotated) scalar::hadamard_rotate(scaled);
  const Query ready{scaled};

  const auto chunk_at = [&](int start) {
    return attend_chunk(ready, entries.subspan(start, std::min<size_t>(contract::kKeyChunk, entries.size() - start)),
                        offset, std::max(first - start, 0));
  };
  int start = first - first % contract::kKeyChunk;
  Partial all = chunk_at(start);
  while ((start += contract::kKeyChunk) < entries.size()) merge(all, chunk_at(start));
  const auto [keep, total] = sink ? scalar::with_sink(all.maximum, all.total, *sink) : scalar::Normaliser{1, all.total};
  for (float& value : all.weighted) value = value * keep / total;
  if (entries.back()->values.is_rotated) scalar::hadamard_unrotate(all.weighted);
  return all.weighted;
}

Row cached_row(const Row& x, CacheType type) {
  CachedHeads kept = cached(x, static_cast<int>(x.size()), type == CacheType::f16 ? type : CacheType::q8_0);
  for (size_t i = 0; i < kept.scales.size(); ++i)
    kept.numbers[i] = f16_to_float(float_to_f16(kept.numbers[i] * kept.scales[i]));
  return kept.numbers;
}

float block_score(const Row& queries, const Row& weights, const Row& key) {
  float sum = 0;
  for (size_t head = 0; head < weights.size(); ++head) {
    float dot = 0;
    for (size_t c = 0; c < key.size(); ++c) dot = std::fma(queries[head * key.size() + c], key[c], dot);
    sum += weights[head] * (dot < 0 ? 0 : dot);
  }
  return sum;
}

void Memory::remember(const Row& input, int taps) {
  inputs.resize(taps, Row(input.size()));
  inputs.erase(inputs.begin());
  inputs.push_back(input);
}

Row scan(const op::Scan& scan, const Row& channels, const Row& steps, Memory& memory) {
  const StateShape& shape = scan.shape;
  const int width = shape.width, columns = shape.columns;
  memory.state.resize(size_t{1} * shape.heads * width * columns);
  const Row rates = scan.decay_rates.read_floats(), biases = scan.step_biases.read_floats();
  const Row skips = scan.skips.read_floats();
  Row y;
  for (int head = 0; head < shape.heads; ++head) {
    const float* key = &channels[shape.heads * columns + shape.key_head_of(head) * width];
    const std::span query(key + shape.key_heads * width, width);
    const float step = scalar::softplus(steps[head] + biases[head]);
    const float decay = scalar::exp(rates[head] * step);
    for (int column = 0; column < columns; ++column) {
      float* state = &memory.state[size_t{1} * head * width * columns + column];
      const float value = channels[head * columns + column];
      for (int i = 0; i < width; ++i) state[i * columns] = std::fma(key[i], step * value, decay * state[i * columns]);
      y.push_back(std::fma(skips[head], value, recall(query, state, columns)));
    }
  }
  return y;
}

Row delta_net(const op::DeltaNet& net, const Row& channels, const Row& decays, const Row& strengths, Memory& memory) {
  const int key_heads = net.shape.key_heads, heads = net.shape.heads, width = net.shape.width;
  memory.state.resize(size_t{1} * heads * width * width);
  memory.remember(channels, net.shape.taps);
  const Row mixed = convolve(memory.inputs, net.convolution.read_floats());
  const Row rates = net.decay_rates.read_floats();
  const Row biases = net.decay_biases.read_floats();

  Row y;
  const auto size = static_cast<float>(width);
  for (int head = 0; head < heads; ++head) {
    const auto part = [&, count = width](int index) {
      return Row(&mixed[index * count], &mixed[index * count] + count);
    };
    const Row query = rms_norm(part(head % key_heads), Row(width, 1 / size), width, net.epsilon / size);
    const Row key =
        rms_norm(part(key_heads + head % key_heads), Row(width, 1 / std::sqrt(size)), width, net.epsilon / size);
    const Row value = part(2 * key_heads + head);
    const float decay = scalar::decay(decays[head], rates[head], biases[head]);
    const float strength = scalar::gated(Activation::sigmoid, strengths[head], 1);
    for (int column = 0; column < width; ++column) {
      float* state = &memory.state[size_t{1} * head * width * width + column];
      const float change = strength * (value[column] - decay * recall(key, state, width));
      for (int i = 0; i < width; ++i) state[i * width] = std::fma(key[i], change, decay * state[i * width]);
      y.push_back(recall(query, state, width));
    }
  }
  return y;
}

}  // namespace hunch::reference
