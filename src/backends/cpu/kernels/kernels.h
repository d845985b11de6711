#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/contract.h"
#include "gguf/coding.h"
#include "gguf/grid.h"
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
inline constexpr int kMaxPanelRows = 32;
inline constexpr int kMaxTileTokens = 8;
inline constexpr int kFullPace = 64;
inline constexpr int kPagePositions = 64;  // of the KV cache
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

// A panel of a grid type is one stream. A super-block starts with its f16 scale, and then has these bytes for each
// block. Each byte or word stands for all rows in turn.
// - The low byte of each index.
// - Unless 8 weights share a sign, a word of signs. Those of weights 8g to 8g + 7 are bit g of its nibbles, in the
//   order of Grid::points. With even signs, the first scale is XORed onto the word, so it is the XOR of all nibbles.
// - The rest, as a string of bits: the indices' high bits, shared signs, and the other scales.
struct GridFields {
  int rest;  // its first byte
  int bytes;
  int signs_bit;  // within the rest
  int scales_bit;
};

constexpr GridFields grid_fields(const gguf::GridShape& shape) {
  using enum gguf::Signs;
  const int shared_signs = shape.signs == per_block ? 1 : shape.signs == per_eight ? 4 : 0;
  const int rest = shape.points + (shared_signs == 0 ? 4 : 0);
  const int signs_bit = shape.points * shape.high_bits;
  const int bits = signs_bit + shared_signs + (shape.scales - (shape.signs == even ? 1 : 0)) * shape.scale_bits;
  return {rest, rest + (bits + 7) / 8, signs_bit, signs_bit + shared_signs};
}

// Turns whole super-blocks of such a panel into a panel of the grid coding.
struct Expansion {
  const gguf::Grid* grid;
  const std::byte* packed;
  int blocks;        // at most kExpansionBlocks
  std::byte* codes;  // plane 0; this and `scales` are aligned to 64 bytes
  std::byte* scales;
};

inline constexpr int kExpansionBlocks = 16;  // 20 KiB with the widest panel
constexpr size_t expansion_plane_stride(size_t panel_rows) {
  return (kExpansionBlocks * 2 + 1) * panel_rows * kGroupBytes;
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
  float* out;        // [tokens][panel_rows], aligned to 64 bytes
  bool accumulates;  // otherwise `out` starts from zero; never with `many`
  // While computing, the tile requests weights from this block on, which may lie in the next panel or past the matrix.
  // At kFullPace it requests a block for each block that it computes.
  int prefetch_block;
  int prefetch_pace;
};

struct QuantizedKernel {
  InputFormat input;
  int input_block_bytes;
  void (*few[kMaxTileTokens])(const Tile& tile);  // by token count, from 1 to max_tokens
  void (*many)(const Tile& tile);                 // for more; null if there is nothing to unpack
  int best_tokens;                                // of each tile, where there is no `many`
};

// How a lone tile requests memory ahead of the weights in use.
struct Prefetch {
  size_t bytes = 4096;  // about the latency times one core's bandwidth
  int locality = 3;     // as __builtin_prefetch takes it
};

// Memory that several tiles request between them, so that it arrives at an even rate while all of them compute.
struct Lookahead {
  const std::byte* next;
  int pace;  // the bytes by which `next` advances while a tile reads 64
};

// Attention over a page of a quantised cache: rows of 16-bit numbers times the page's levels, summed in 32 bits. The
// levels are [pair of terms][column][2], since instructions take two terms at a time. Columns come in runs of 32.
struct PairProduct {
  const int16_t* a;
  size_t a_stride;
  int rows;
  const int8_t* levels;
  int columns;
  Lookahead prefetch;  // over all rows
};

// Turns the nibbles of a Q4_0 cache into such levels. Each run of bytes gives the levels of its low nibbles, and then
// those of its high ones.
struct NibbleUnpacking {
  const std::byte* nibbles;
  size_t bytes;  // a multiple of 64, and of the run
  size_t run;    // a power of two, and at least 32
  int8_t* levels;
};

inline constexpr int kTermsATurn = 4;  // of the kernels' inner loop

// Columns are positions, and terms are channels.
struct KeyScoring : PairProduct {
  int blocks;               // of 32 channels
  const uint16_t* scales;   // f16, [block][position of the page]
  const float* row_scales;  // of the queries
  float* out;
  size_t out_stride;
};

// Columns are channels, and terms are positions. Each block of 32 channels has weights of its own.
struct ValueWeighing : PairProduct {
  size_t a_block;  // elements from one block's weights to the next
  int positions;   // a multiple of kTermsATurn
  int32_t* sums;   // [row][channel], aligned to 64 bytes; the products are added to them
};

struct QuantizedKernels {
  int panel_rows;
  int max_tokens;
  // Quantises one token's row, writing a block every `stride` bytes.
  void (*quantize)(const InputFormat& format, const float* row, int blocks, std::byte* out, size_t stride);
  QuantizedKernel by_coding[gguf::kCodingCount];
  void (*expand[gguf::kGridCount])(const Expansion& expansion);
  void (*score_keys)(const KeyScoring& scoring);
  void (*weigh_values)(const ValueWeighing& weighing);
  void (*unpack_nibbles)(const NibbleUnpacking& unpacking);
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
  // Memory to request while computing, as much as the blocks of b take.
  const void* prefetch;
};

// Turns the softmax weights of some queries into integers, for one block of a quantised cache's values.
struct WeightRounding {
  const float* weights;
  size_t weights_stride;
  int rows;
  const float* scales;  // of the block, by position
  int positions;        // a multiple of 16
  int16_t* out;
  size_t out_stride;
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
  float skip;  // of a scan
  float* out;
};

struct SoftmaxSums {
  float maximum;
  float total;
};

// Adds the softmaxes over a later chunk of keys to those so far, each side rescaled to the larger maximum.
struct SoftmaxMerge {
  int rows;
  int width;  // a multiple of 16
  const float* added;
  const SoftmaxSums* added_sums;
  float* weighted;
  SoftmaxSums* sums;
};

// out = a + b, for some rows. A stride of 0 repeats a row. Without `b` it is a copy, and `out` may be `a`.
struct RowSum {
  const float* a;
  size_t a_stride;
  const float* b;
  size_t b_stride;
  float* out;
  size_t out_stride;
  int rows;
  int width;
};

struct Kernels {
  QuantizedKernels quantized;
  void (*product_f32)(const Product& product);
  void (*product_f16)(const Product& product);
  void (*product_bf16)(const Product& product);
  void (*rms_norm)(const float* x, const float* gain, float epsilon, int width, float* out);
  void (*layer_norm)(const float* x, const float* gain, const float* bias, float epsilon, int width, float* out);
  void (*add_rows)(const RowSum& sum);
  // out = x * factor / divisor
  void (*scale)(const float* x, float factor, float divisor, int count, float* out);
  // `out` may be one of the inputs. Without values, they are all 1.
  void (*gate)(Activation activation, const float* gates, const float* values, int count, float* out);
  void (*soft_cap)(const float* x, float limit, int count, float* out);
  // out = silu(the sum of weights[tap] * inputs[tap]). Channels are a multiple of 16.
  void (*convolve)(const float* const* inputs, const float* weights, int taps, int channels, float* out);
  void (*delta_step)(const DeltaUpdate& update);
  void (*delta_replay)(const DeltaUpdate& update);
  // Mamba2's rule, whose change is the strength times the value. Its strips have 16 columns.
  void (*scan_step)(const DeltaUpdate& update);
  void (*scan_replay)(const DeltaUpdate& update);
  // Replaces each score by exp(score - maximum). Overwrites each row up to the next multiple of 16.
  void (*exponentiate)(float* scores, size_t stride, int rows, int count, SoftmaxSums* sums);
  void (*merge_softmax)(const SoftmaxMerge& merge);
  // In these three, `count` is a multiple of 16.
  void (*to_f16)(const float* values, int count, uint16_t* out);
  void (*from_f16)(const uint16_t* values, int count, float* out);
  float (*round_to_limit)(const float* values, int count, float limit, int16_t* out);  // as the scalar one
  // Returns what the integers are to be multiplied by.
  float (*round_weights)(const WeightRounding& rounding);
  void (*try_peaks)(const float* magnitudes, int count, float* products, float* squares);  // as the scalar one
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
