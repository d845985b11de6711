#include "gguf/tensor_type.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cassert>
#include <cmath>
#include <cstring>
#include <string_view>

#include "base/half.h"

namespace hunch::gguf {
namespace {

void decode_f32(const std::byte* row, std::span<float> out) { std::memcpy(out.data(), row, out.size_bytes()); }
void encode_f32(std::span<const float> row, std::byte* out) { std::memcpy(out, row.data(), row.size_bytes()); }

template <float (*widen)(uint16_t)>
void decode_halves(const std::byte* row, std::span<float> out) {
  const auto* halves = reinterpret_cast<const uint16_t*>(row);
  std::transform(halves, halves + out.size(), out.begin(), widen);
}

template <uint16_t (*narrow)(float)>
void encode_halves(std::span<const float> row, std::byte* out) {
  std::transform(row.begin(), row.end(), reinterpret_cast<uint16_t*>(out), narrow);
}

// The value of largest magnitude, with its sign; the first among equals.
float extreme(const float* block) {
  float result = 0;
  for (int i = 0; i < kQuantBlock; ++i) {
    if (std::fabs(block[i]) > std::fabs(result)) result = block[i];
  }
  return result;
}

// A scale too small to invert is zero in f16 anyway.
float inverse(float scale) { return std::fabs(scale) > 1e-30f ? 1 / scale : 0; }

// Truncates to an integer within the range. NaN gives `low`.
int truncate_within(float value, float low, float high) {
  return static_cast<int>(value > low ? std::min(value, high) : low);
}

void decode_q8_0(const std::byte* row, std::span<float> out) {
  const auto* block = reinterpret_cast<const BlockQ8_0*>(row);
  for (size_t first = 0; first < out.size(); first += kQuantBlock, ++block) {
    const float scale = f16_to_float(block->scale);
    for (int i = 0; i < kQuantBlock; ++i) out[first + i] = scale * block->values[i];
  }
}

// Both encoders round as llama.cpp's do, so a converted file holds the same weights as one from its tools.
void encode_q8_0(std::span<const float> row, std::byte* out) {
  constexpr float kJustBelowHalf = 0x1.fffffep-2f;  // adding it and truncating rounds halves away from zero
  auto* block = reinterpret_cast<BlockQ8_0*>(out);
  for (size_t first = 0; first < row.size(); first += kQuantBlock, ++block) {
    const float scale = std::fabs(extreme(&row[first])) / 127;
    const float factor = inverse(scale);
    block->scale = float_to_f16(scale);
    for (int i = 0; i < kQuantBlock; ++i) {
      const float value = row[first + i] * factor;
      block->values[i] = static_cast<int8_t>(truncate_within(value + std::copysign(kJustBelowHalf, value), -127, 127));
    }
  }
}

void decode_q4_0(const std::byte* row, std::span<float> out) {
  const auto* block = reinterpret_cast<const BlockQ4_0*>(row);
  for (size_t first = 0; first < out.size(); first += kQuantBlock, ++block) {
    const float scale = f16_to_float(block->scale);
    for (int i = 0; i < kQuantBlock; ++i) out[first + i] = scale * static_cast<float>(block->nibble(i) - 8);
  }
}

void encode_q4_0(std::span<const float> row, std::byte* out) {
  auto* block = reinterpret_cast<BlockQ4_0*>(out);
  for (size_t first = 0; first < row.size(); first += kQuantBlock, ++block) {
    const float scale = extreme(&row[first]) / -8;  // the extreme value gets -8, the level without an opposite
    const float factor = inverse(scale);
    const auto level = [&](int i) { return truncate_within(row[first + i] * factor + 8.5f, 0, 15); };
    block->scale = float_to_f16(scale);
    for (int i = 0; i < kQuantBlock / 2; ++i) block->nibbles[i] = level(i) | level(i + 16) << 4;
  }
}

constexpr Format kF32{1, 4, decode_f32, encode_f32};
constexpr Format kF16{1, 2, decode_halves<f16_to_float>, encode_halves<float_to_f16>};
constexpr Format kBf16{1, 2, decode_halves<bf16_to_float>, encode_halves<float_to_bf16>};
constexpr Format kQ8_0{kQuantBlock, sizeof(BlockQ8_0), decode_q8_0, encode_q8_0};
constexpr Format kQ4_0{kQuantBlock, sizeof(BlockQ4_0), decode_q4_0, encode_q4_0};

// By id. Retired ids are empty.
constexpr std::array<std::string_view, 41> kNames = {
    "F32",   "F16",    "Q4_0",  "Q4_1", "",     "",        "Q5_0",   "Q5_1",    "Q8_0",  "Q8_1",   "Q2_K",
    "Q3_K",  "Q4_K",   "Q5_K",  "Q6_K", "Q8_K", "IQ2_XXS", "IQ2_XS", "IQ3_XXS", "IQ1_S", "IQ4_NL", "IQ3_S",
    "IQ2_S", "IQ4_XS", "I8",    "I16",  "I32",  "I64",     "F64",    "IQ1_M",   "BF16",  "",       "",
    "",      "TQ1_0",  "TQ2_0", "",     "",     "",        "MXFP4",  "NVFP4"};

}  // namespace

const Format* find_format(TensorType type) {
  switch (type) {
    case TensorType::f32:
      return &kF32;
    case TensorType::f16:
      return &kF16;
    case TensorType::bf16:
      return &kBf16;
    case TensorType::q8_0:
      return &kQ8_0;
    case TensorType::q4_0:
      return &kQ4_0;
  }
  return nullptr;
}

const Format& format_of(TensorType type) {
  const Format* format = find_format(type);
  assert(format != nullptr);
  return *format;
}

std::string type_name(TensorType type) {
  const auto id = static_cast<uint32_t>(type);
  return id < kNames.size() && !kNames[id].empty() ? std::string(kNames[id]) : fmt::format("type {}", id);
}

}  // namespace hunch::gguf
