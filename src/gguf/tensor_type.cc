#include "gguf/tensor_type.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cassert>

#include "base/half.h"

namespace hunch::gguf {

extern const Format kF32, kF16, kBf16, kI32, kI64, kF8;                           // types/floats.cc
extern const Format kQ8_0, kQ4_0, kQ4_1, kQ5_0, kQ5_1;                            // types/small_blocks.cc
extern const Format kQ2_K, kQ3_K, kQ4_K, kQ5_K, kQ6_K;                            // types/k_quants.cc
extern const Format kIq4_Nl, kIq4_Xs, kMxfp4, kNvfp4;                             // types/tables.cc
extern const Format kIq1_S, kIq1_M, kIq2_Xxs, kIq2_Xs, kIq2_S, kIq3_Xxs, kIq3_S;  // types/grids.cc

std::span<const Format* const> all_formats() {
  static constexpr std::array kFormats = {&kF32,   &kF16,   &kBf16,  &kQ8_0,    &kQ4_0,   &kQ4_1,   &kQ5_0,    &kQ5_1,
                                          &kQ2_K,  &kQ3_K,  &kQ4_K,  &kQ5_K,    &kQ6_K,   &kIq4_Nl, &kIq4_Xs,  &kMxfp4,
                                          &kNvfp4, &kIq1_S, &kIq1_M, &kIq2_Xxs, &kIq2_Xs, &kIq2_S,  &kIq3_Xxs, &kIq3_S};
  return kFormats;
}

const Format* find_format(TensorType type) {
  static const Format kBytes{TensorType::bytes, "I8", 1, 1};
  if (type == TensorType::bytes) return &kBytes;
  if (type == TensorType::i32) return &kI32;
  if (type == TensorType::i64) return &kI64;
  if (type == TensorType::f8_e4m3) return &kF8;
  const auto formats = all_formats();
  const auto found = std::ranges::find(formats, type, &Format::type);
  return found == formats.end() ? nullptr : *found;
}

const Format& format_of(TensorType type) {
  const Format* format = find_format(type);
  assert(format != nullptr);
  return *format;
}

std::string type_name(TensorType type) {
  if (const Format* format = find_format(type)) return std::string(format->name);
  constexpr std::array<std::pair<uint32_t, const char*>, 9> kUnread = {{{9, "Q8_1"},
                                                                        {15, "Q8_K"},
                                                                        {24, "I8"},
                                                                        {25, "I16"},
                                                                        {28, "F64"},
                                                                        {34, "TQ1_0"},
                                                                        {35, "TQ2_0"},
                                                                        {41, "Q1_0"},
                                                                        {42, "Q2_0"}}};
  for (const auto& [id, name] : kUnread) {
    if (id == static_cast<uint32_t>(type)) return name;
  }
  return fmt::format("type {}", static_cast<uint32_t>(type));
}

void Format::split(const std::byte* row, std::span<Codes> out) const {
  const size_t step = block_weights / kQuantBlock;
  for (size_t first = 0; first < out.size(); first += step, row += block_bytes)
    split_block(reinterpret_cast<const uint8_t*>(row), &out[first]);
}

void Format::decode(const std::byte* row, std::span<float> out) const {
  if (!coding_id) return widen(row, out);
  std::array<Codes, kSuperBlock / kQuantBlock> parts;
  for (size_t first = 0; first < out.size(); first += block_weights, row += block_bytes) {
    split_block(reinterpret_cast<const uint8_t*>(row), parts.data());
    for (int part = 0; part < block_weights / kQuantBlock; ++part)
      decode_codes(coding(), parts[part], &out[first + part * kQuantBlock]);
  }
}

float run_scale(const Coding& coding, const Codes& codes, int run) {
  if (coding.scales != Scales::exponent) return f16_to_float(codes.scale) * codes.sub_scales[run];
  // 255 is the format's "not a number", and becomes infinite.
  return std::bit_cast<float>(codes.scale == 0 ? 1U << 22 : uint32_t{codes.scale} << 23) * 0.5f;
}

float run_minimum(const Codes& codes, int run) { return f16_to_float(codes.minimum) * codes.sub_minimums[run]; }

void decode_codes(const Coding& coding, const Codes& codes, float* out) {
  for (int run = 0; run * coding.run < kQuantBlock; ++run) {
    const float scale = run_scale(coding, codes, run);
    const float minimum = run_minimum(codes, run);
    for (int i = run * coding.run; i < (run + 1) * coding.run; ++i) {
      const float scaled = scale * static_cast<float>(level_of(coding, codes.codes[i]));
      out[i] = coding.has_minimums ? scaled + minimum : scaled;
    }
  }
}

}  // namespace hunch::gguf
