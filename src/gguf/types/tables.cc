// Codes of 4 bits that index a table of unevenly spaced levels.

#include "base/half.h"
#include "gguf/tensor_type.h"
#include "gguf/types/bits.h"

namespace hunch::gguf {
namespace {

void split_iq4_nl(const uint8_t* block, Codes* out) {
  *out = {.scale = read<uint16_t>(block)};
  split_nibbles(block + 2, 16, out->codes);
}

// The scale, 2 and 4 bytes with the high and low bits of the runs' scales, the codes.
void split_iq4_xs(const uint8_t* block, Codes* out) {
  for (int part = 0; part < 8; ++part) {
    const int code = field(read<uint32_t>(block + 4), 4, part) | field(read<uint16_t>(block + 2), 2, part) << 4;
    out[part] = {.scale = read<uint16_t>(block), .sub_scales = {static_cast<float>(code - 32)}};
    split_nibbles(block + 8 + 16 * part, 16, out[part].codes);
  }
}

void split_mxfp4(const uint8_t* block, Codes* out) {
  *out = {.scale = block[0]};
  split_nibbles(block + 1, 16, out->codes);
}

// An unsigned float with 4 bits of exponent and 3 of mantissa. It is the f16 with the same low bits, times 2^8.
float e4m3_to_float(uint8_t bits) { return bits == 0x7f ? 0 : f16_to_float((bits & 0x7f) << 7) * 256; }

// Four runs of 16: their scales, then their codes. The table's levels are twice the format's.
void split_nvfp4(const uint8_t* block, Codes* out) {
  for (int part = 0; part < 2; ++part) {
    out[part] = {.scale = float_to_f16(0.5f),
                 .sub_scales = {e4m3_to_float(block[2 * part]), e4m3_to_float(block[2 * part + 1])}};
    for (int run = 0; run < 2; ++run) split_nibbles(block + 4 + 16 * part + 8 * run, 8, out[part].codes + 16 * run);
  }
}

}  // namespace

extern const Format kIq4_Nl{TensorType::iq4_nl, "IQ4_NL", 32, 18, CodingId::iq4_nl, split_iq4_nl};
extern const Format kIq4_Xs{TensorType::iq4_xs, "IQ4_XS", 256, 136, CodingId::iq4_xs, split_iq4_xs};
extern const Format kMxfp4{TensorType::mxfp4, "MXFP4", 32, 17, CodingId::mxfp4, split_mxfp4};
extern const Format kNvfp4{TensorType::nvfp4, "NVFP4", 64, 36, CodingId::nvfp4, split_nvfp4};

}  // namespace hunch::gguf
