#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/contract.h"
#include "gguf/coding.h"
#include "graph/activation.h"

// What each instruction set provides. Every kernel gives the bits of the reference back end, and neither allocates nor
// throws. The folders below are compiled with their own flags, so they use no inline function that other code could
// share: the linker might keep their copy, and run it on a CPU that cannot.
namespace hunch::cpu {

// Quantised weights are packed in panels of `panel_rows` rows, so that each vector lane is one output. A panel is a run
// of blocks of 32 inputs, which a kernel takes in 8 steps of 4. A block has as many groups as a code has bits, and a
// group has 4 bytes for each row, one for each input of a step. The first steps lie in the low bits of one group each.
// The high bits that are left form a stream, which the other steps take in turn.
//
// Each group lies in a plane, and the scales in a plane of their own. A plane runs through all panels of the matrix, so
// a core reads several streams at once, which gives it a fifth more bandwidth than one does (measured on Zen 3).
//
// Each number in the scales' plane stands for all rows in turn. A super-block starts with its f16 scale and minimum.
// Then each run has its own scale and minimum, in the type that the coding gives.
inline constexpr int kGroupBytes = 4;
inline constexpr int kMaxTileTokens = 8;
inline constexpr int kFullPace = 64;
inline constexpr int kSteps = contract::kBlock / kGroupBytes;

// Some bits of a step's codes: (the group >> shift) & mask. The shift may be negative.
struct Piece {
  int group;
  int shift;
  uint32_t mask;  // zero for no piece
};

struct PanelShape {
  int planes;  // group g lies in plane g mod planes
  int run_scale_bytes;
  int super_scale_bytes;
  Piece pieces[kSteps][3];
};

// Only for initialising constants. It is not consteval, which Clang 14 mishandles in templates.
constexpr PanelShape panel_shape(const gguf::Coding& coding) {
  using enum gguf::Scales;
  const int bits = coding.bits;
  PanelShape shape{bits == 8 ? 4 : bits,
                   coding.scales == floats ? 4
                   : coding.scales == f16  ? 2
                                           : 1,
                   coding.scales == bytes ? 2 : 0};
  for (int step = 0; step < kSteps; ++step) {
    for (int bit = 0, piece = 0; bit < bits; ++bit) {
      const int in_stream = (step - bits) * bits + bit;
      const int group = step < bits ? step : in_stream / (8 - bits);
      const int place = step < bits ? bit : bits + in_stream % (8 - bits);
      if (bit > 0 && shape.pieces[step][piece].group != group) ++piece;
      shape.pieces[step][piece] = {group, place - bit, shape.pieces[step][piece].mask | 0x01010101U << bit};
    }
  }
  return shape;
}

// 32 quantised activations of one token.
struct InputBlock {
  int8_t values[contract::kBlock];
  float scale;
  struct Run {
    int32_t start;  // of the integer sum, to take the weights' offset off; see InputFormat
    float total;    // the scale times the sum of the values, for the weights' minimum
  } runs[2];
};

// How a kernel wants its InputBlock.
struct InputFormat {
  int run;
  int offset;         // a run's start is minus this times the sum of its values
  bool limits_pairs;  // see contract::kPairLimit
  // For AVX2 alone:
  bool halves_pairs = false;  // a pair past the limit is halved; 16 multipliers, of 16 bits, follow the block
  bool splits_start = false;  // the start is two halves, with the opposite sign: for pairs 0, 2, 4... and 1, 3, 5...
};

// One panel times some tokens. docs/exactness.md gives the arithmetic.
struct Tile {
  const std::byte* codes;  // in plane 0
  size_t plane_stride;
  const std::byte* scales;
  int blocks;
  const std::byte* inputs;  // [blocks][tokens], so that the operands of a block are adjacent
  int tokens;
  float* out;  // [tokens][panel_rows], aligned to 64 bytes
  // While computing, the tile requests weights from this block on, which may lie in the next panel or past the matrix.
  // At kFullPace it requests a block for each block that it computes.
  int prefetch_block;
  int prefetch_pace;
};

struct QuantizedKernel {
  InputFormat input;
  int input_block_bytes;
  void (*few[kMaxTileTokens])(const Tile& tile);  // by token count, from 1 to max_tokens
  void (*many)(const Tile& tile);                 // for any multiple of max_tokens; null if there is nothing to unpack
  int best_tokens;                                // of each tile, where one is not enough
};

// How a lone tile requests memory ahead of the weights in use.
struct Prefetch {
  size_t bytes = 4096;  // about the latency times one core's bandwidth
  int locality = 3;     // as __builtin_prefetch takes it
};

struct QuantizedKernels {
  int panel_rows;
  int max_tokens;
  // Quantises one token's row, writing a block every `stride` bytes.
  void (*quantize)(const InputFormat& format, const float* row, int blocks, std::byte* out, size_t stride);
  QuantizedKernel by_coding[gguf::kCodingCount];
  // For benchmarks: does integer multiply-adds alone, of the cheapest kind and within L1. Returns how many.
  int64_t (*probe)();
  Prefetch prefetch;
};

// c[row][16 * block + lane] += a[row][k] * b[block][k][lane], as one chain of FMAs in ascending k. It serves float
// weights (lanes are outputs), attention scores (lanes are keys) and attention values (lanes are channels).
struct Product {
  const float* a;
  size_t a_stride;
  int rows;
  const void* b;
  size_t b_step;   // elements from one k to the next
  size_t b_block;  // elements from one block to the next
  int blocks;
  int depth;
  float* c;
  size_t c_stride;
  bool accumulate;  // otherwise c starts from zero
  // Memory to request while computing, as much as the blocks of b take; null for none.
  const void* prefetch;
};

// Turns entries of a Q8_0 cache into floats.
struct Widening {
  const int8_t* levels;
  const uint16_t* scales;  // f16
  int groups;
  int channels;
  float* out;
  const std::byte* prefetch;  // memory to request meanwhile, as much as the levels take
};

// A recurrent head's columns are independent, and a strip of this many stays in L1 while the positions pass through.
inline constexpr int kStripColumns = 2 * contract::kLanes;

// One position's update of a strip of a recurrent state, which is [key channel][column].
struct DeltaUpdate {
  const float* from;
  float* to;  // may be `from`
  int keys;   // an even number
  const float* key;
  float decay;
  float* change;  // by column: written by a step, and read by a replay
  // For a step alone:
  const float* query;
  const float* value;
  float strength;
  float* out;
};

struct SoftmaxSums {
  float maximum;
  float total;
};

struct Kernels {
  QuantizedKernels quantized;
  void (*product_f32)(const Product& product);
  void (*product_f16)(const Product& product);
  void (*product_bf16)(const Product& product);
  void (*rms_norm)(const float* x, const float* gain, float epsilon, int width, float* out);
  // `out` may be one of the inputs.
  void (*gate)(Activation activation, const float* gates, const float* values, int count, float* out);
  void (*soft_cap)(const float* x, float limit, int count, float* out);
  // out = silu(the sum of weights[tap] * inputs[tap]). Channels are a multiple of 16.
  void (*convolve)(const float* const* inputs, const float* weights, int taps, int channels, float* out);
  void (*delta_step)(const DeltaUpdate& update);
  void (*delta_replay)(const DeltaUpdate& update);
  // Replaces each score by exp(score - maximum). Overwrites the row up to the next multiple of 16.
  SoftmaxSums (*exponentiate)(float* scores, int count);
  // `count` is a multiple of 16.
  void (*to_f16)(const float* values, int count, uint16_t* out);
  // out[group][channel][lane] = levels[group][channel][lane] * scales[group][channel / 32][lane]
  void (*widen_keys)(const Widening& widening);
  // out[group][channel] = levels[group][channel] * scales[group][channel / 32]. Channels are a multiple of 16.
  void (*widen_values)(const Widening& widening);
};

namespace portable {
const Kernels& kernels();
}
namespace avx2 {
const Kernels& kernels();
void quantize(const InputFormat& format, const float* row, int blocks, std::byte* out, size_t stride);
}  // namespace avx2
namespace avx512 {
const Kernels& kernels();
}
namespace neon {
const Kernels& kernels();
void quantize(const InputFormat& format, const float* row, int blocks, std::byte* out, size_t stride);
}  // namespace neon
namespace avx_vnni {
const QuantizedKernels& quantized_kernels();
}
namespace neon_i8mm {
const QuantizedKernels& quantized_kernels();
}

}  // namespace hunch::cpu
