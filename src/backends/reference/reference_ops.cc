#include "backends/reference/reference_ops.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "backends/scalar_math.h"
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

int level(const gguf::BlockQ8_0& block, int i) { return block.values[i]; }
int level(const gguf::BlockQ4_0& block, int i) { return block.nibble(i) - 8; }

template <class Block>
Row quantized_linear(const Row& x, const Matrix& weight) {
  std::vector<scalar::QuantizedBlock> inputs;
  for (size_t first = 0; first < x.size(); first += kBlock) {
    inputs.push_back(scalar::quantize(&x[first], std::is_same_v<Block, gguf::BlockQ8_0>));
  }
  Row y(weight.info.rows());
  for (int output = 0; output < y.size(); ++output) {
    const auto* block = reinterpret_cast<const Block*>(weight.stored_row(output));
    for (const scalar::QuantizedBlock& input : inputs) {
      int sum = 0;
      for (int i = 0; i < kBlock; ++i) sum += level(*block, i) * input.values[i];
      y[output] = std::fma(static_cast<float>(sum), f16_to_float(block->scale) * input.scale, y[output]);
      ++block;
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

Partial attend_chunk(const Row& query, std::span<const CacheEntry* const> entries, int offset) {
  Row scores(entries.size());
  for (size_t key = 0; key < entries.size(); ++key) {
    for (size_t c = 0; c < query.size(); ++c)
      scores[key] = std::fma(query[c], entries[key]->keys[offset + c], scores[key]);
  }
  Partial chunk{*std::max_element(scores.begin(), scores.end()), 0, Row(query.size())};
  Lanes totals{};
  for (size_t key = 0; key < entries.size(); ++key) {
    const float weight = scalar::exp(scores[key] - chunk.maximum);
    totals[key % kLanes] += weight;
    for (size_t c = 0; c < query.size(); ++c) {
      chunk.weighted[c] = std::fma(weight, entries[key]->values[offset + c], chunk.weighted[c]);
    }
  }
  chunk.total = fold(totals);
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

}  // namespace

Row Matrix::row(int index) const {
  Row values(info.width());
  gguf::format_of(info.type).decode(stored_row(index), values);
  return values;
}

Row rms_norm(const Row& x, const Row& gain, float epsilon) {
  Lanes squares{};
  for (size_t i = 0; i < x.size(); ++i) squares[i % kLanes] = std::fma(x[i], x[i], squares[i % kLanes]);
  const float factor = 1 / std::sqrt(fold(squares) / static_cast<float>(x.size()) + epsilon);
  Row y(x.size());
  for (size_t i = 0; i < x.size(); ++i) y[i] = x[i] * factor * gain[i];
  return y;
}

Row linear(const Row& x, const Matrix& weight) {
  switch (weight.info.type) {
    case gguf::TensorType::q8_0:
      return quantized_linear<gguf::BlockQ8_0>(x, weight);
    case gguf::TensorType::q4_0:
      return quantized_linear<gguf::BlockQ4_0>(x, weight);
    default:
      return float_linear(x, weight);
  }
}

Row silu_gate(const Row& gate, const Row& up) {
  Row y(gate.size());
  for (size_t i = 0; i < y.size(); ++i) y[i] = gate[i] / (1 + scalar::exp(-gate[i])) * up[i];
  return y;
}

CacheEntry cache_entry(Row keys, Row values) {
  for (Row* row : {&keys, &values}) {
    for (float& value : *row) value = f16_to_float(float_to_f16(value));
  }
  return {std::move(keys), std::move(values)};
}

Row attend(std::span<const float> query, std::span<const CacheEntry* const> entries, int offset) {
  Row scaled(query.begin(), query.end());
  for (float& value : scaled) value *= 1 / std::sqrt(static_cast<float>(query.size()));

  const auto chunk_at = [&](size_t first) {
    return attend_chunk(scaled, entries.subspan(first, std::min<size_t>(contract::kKeyChunk, entries.size() - first)),
                        offset);
  };
  Partial all = chunk_at(0);
  for (size_t first = contract::kKeyChunk; first < entries.size(); first += contract::kKeyChunk)
    merge(all, chunk_at(first));
  for (float& value : all.weighted) value /= all.total;
  return all.weighted;
}

}  // namespace hunch::reference
