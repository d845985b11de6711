// Super-blocks of 256 weights, whose runs have small integer scales under one f16 scale.

#include <algorithm>
#include <array>

#include "base/half.h"
#include "gguf/tensor_type.h"
#include "gguf/types/bits.h"
#include "gguf/types/fitting.h"

namespace hunch::gguf {
namespace {

constexpr int kParts = kSuperBlock / kQuantBlock;

// Code i gets, from bit `place` on, a field of `width` bits of byte i. Place 0 comes first, and clears the rest.
// Whole words make this a few vector instructions.
inline void add_bits(Codes& __restrict part, const uint8_t* __restrict bytes, int width, int index, int place) {
  const uint64_t mask = 0x0101010101010101 * ((1U << width) - 1);
  for (int at = 0; at < kQuantBlock; at += 8) {
    const uint64_t bits = (read<uint64_t>(bytes + at) >> width * index & mask) << place;
    write(part.codes + at, place == 0 ? bits : read<uint64_t>(part.codes + at) | bits);
  }
}

// 16 bytes with a run's scale and minimum, 64 of codes, the scale, the minimum.
void split_q2_k(const uint8_t* __restrict block, Codes* __restrict out) {
#pragma GCC unroll 8
  for (int part = 0; part < kParts; ++part) {
    out[part] = {.scale = read<uint16_t>(block + 80), .minimum = read<uint16_t>(block + 82)};
    add_bits(out[part], block + 16 + part / 4 * 32, 2, part % 4, 0);
    for (int run = 0; run < 2; ++run) {
      out[part].sub_scales[run] = static_cast<float>(block[2 * part + run] & 15);
      out[part].sub_minimums[run] = static_cast<float>(-(block[2 * part + run] >> 4));
    }
  }
}

// 32 bytes of third bits, 64 of codes, 8 and 4 with the low and high bits of the runs' scales, the scale.
void split_q3_k(const uint8_t* __restrict block, Codes* __restrict out) {
#pragma GCC unroll 8
  for (int part = 0; part < kParts; ++part) {
    out[part] = {.scale = read<uint16_t>(block + 108)};
    add_bits(out[part], block + 32 + part / 4 * 32, 2, part % 4, 0);
    add_bits(out[part], block, 1, part, 2);
    for (int run = 2 * part; run < 2 * part + 2; ++run) {
      const int code = field(block[96 + run % 8], 4, run / 8) | field(block[104 + run % 4], 2, run / 4) << 4;
      out[part].sub_scales[run % 2] = static_cast<float>(code - 32);
    }
  }
}

// The scale, the minimum, 12 bytes with 6 bits of each for every run, 32 of fifth bits in Q5_K, 128 of codes. The later
// four runs have their low bits in the last 4 of the 12 bytes, and their high bits above those of the first four.
template <int kBits>
void split_q4_k(const uint8_t* __restrict block, Codes* __restrict out) {
  const auto six_bits = [packed = block + 4](int part, int which) {
    const uint8_t shared = packed[4 * which + part % 4];
    return part < 4 ? shared & 63 : field(packed[4 + part], 4, which) | shared >> 6 << 4;
  };
#pragma GCC unroll 8
  for (int part = 0; part < kParts; ++part) {
    out[part] = {.scale = read<uint16_t>(block),
                 .minimum = read<uint16_t>(block + 2),
                 .sub_scales = {static_cast<float>(six_bits(part, 0))},
                 .sub_minimums = {static_cast<float>(-six_bits(part, 1))}};
    add_bits(out[part], block + (kBits == 5 ? 48 : 16) + part / 2 * 32, 4, part % 2, 0);
    if (kBits == 5) add_bits(out[part], block + 16, 1, part, 4);
  }
}

// 128 bytes of low bits, 64 of high bits, 16 with the runs' scales, the scale.
int q6_k_low_bits(int part) { return part / 4 * 64 + part % 2 * 32; }
int q6_k_high_bits(int part) { return 128 + part / 4 * 32; }

void split_q6_k(const uint8_t* __restrict block, Codes* __restrict out) {
#pragma GCC unroll 8
  for (int part = 0; part < kParts; ++part) {
    out[part] = {.scale = read<uint16_t>(block + 208)};
    add_bits(out[part], block + q6_k_low_bits(part), 4, part % 4 / 2, 0);
    add_bits(out[part], block + q6_k_high_bits(part), 2, part % 4, 4);
    for (int run = 0; run < 2; ++run) out[part].sub_scales[run] = read<int8_t>(block + 192 + 2 * part + run);
  }
}

// Stores an f16, and returns what was stored.
float write_f16(uint8_t* to, float value) {
  write(to, float_to_f16(value));
  return f16_to_float(read<uint16_t>(to));
}

void encode_q4_k_block(std::span<const float> weights, uint8_t* block) {
  std::array<float, kParts> scales{};
  std::array<float, kParts> minimums{};
  for (int part = 0; part < kParts; ++part) {
    const Fit fit = fit_with_minimum(weights.subspan(part * kQuantBlock, kQuantBlock), 15);
    scales[part] = fit.scale;
    minimums[part] = -fit.minimum;
  }
  const std::array units = {write_f16(block, std::ranges::max(scales) / 63),
                            write_f16(block + 2, std::ranges::max(minimums) / 63)};
  for (int part = 0; part < kParts; ++part) {
    const std::array counts = {round_within(scales[part] * inverse(units[0]), 0, 63),
                               round_within(minimums[part] * inverse(units[1]), 0, 63)};
    for (int which = 0; which < 2; ++which) {
      block[4 + 4 * which + part % 4] |= part < 4 ? counts[which] : counts[which] >> 4 << 6;
      if (part >= 4) block[8 + part] |= (counts[which] & 15) << 4 * which;
    }
    const float factor = inverse(units[0] * static_cast<float>(counts[0]));
    const float shift = units[1] * static_cast<float>(counts[1]);
    for (int i = 0; i < kQuantBlock; ++i)
      block[16 + part / 2 * 32 + i] |= round_within((weights[part * kQuantBlock + i] + shift) * factor, 0, 15)
                                       << part % 2 * 4;
  }
}

void encode_q6_k_block(std::span<const float> weights, uint8_t* block) {
  constexpr int kRun = 16;
  std::array<float, kSuperBlock / kRun> scales{};
  for (int run = 0; run < scales.size(); ++run) scales[run] = fit_centred(weights.subspan(run * kRun, kRun), 32);
  const float unit = write_f16(block + 208, extreme(scales) / -128);
  for (int run = 0; run < scales.size(); ++run) {
    const int count = round_within(scales[run] * inverse(unit), -128, 127);
    block[192 + run] = count;
    const float factor = inverse(unit * static_cast<float>(count));
    const int part = run / 2;
    for (int i = run % 2 * kRun; i < (run % 2 + 1) * kRun; ++i) {
      const int code = round_within(weights[part * kQuantBlock + i] * factor, -32, 31) + 32;
      block[q6_k_low_bits(part) + i] |= (code & 15) << part % 4 / 2 * 4;
      block[q6_k_high_bits(part) + i] |= code >> 4 << part % 4 * 2;
    }
  }
}

// `encode_block` sets bits in a block of zeros.
template <int kBytes, void (*encode_block)(std::span<const float>, uint8_t*)>
void encode(std::span<const float> row, std::byte* out) {
  for (size_t first = 0; first < row.size(); first += kSuperBlock, out += kBytes) {
    std::fill_n(out, kBytes, std::byte{0});
    encode_block(row.subspan(first, kSuperBlock), reinterpret_cast<uint8_t*>(out));
  }
}

}  // namespace

extern const Format kQ2_K{TensorType::q2_k, "Q2_K", 256, 84, CodingId::q2_k, split_q2_k};
extern const Format kQ3_K{TensorType::q3_k, "Q3_K", 256, 110, CodingId::q3_k, split_q3_k};
extern const Format kQ4_K{TensorType::q4_k, "Q4_K",        256,     144,
                          CodingId::q4_k,   split_q4_k<4>, nullptr, encode<144, encode_q4_k_block>};
extern const Format kQ5_K{TensorType::q5_k, "Q5_K", 256, 176, CodingId::q5_k, split_q4_k<5>};
extern const Format kQ6_K{TensorType::q6_k, "Q6_K",     256,     210,
                          CodingId::q6_k,   split_q6_k, nullptr, encode<210, encode_q6_k_block>};

}  // namespace hunch::gguf
