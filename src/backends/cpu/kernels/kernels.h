#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/contract.h"

// What each instruction set provides. Every kernel gives the bits of the reference back end, and neither allocates nor
// throws. The folders below are compiled with their own flags, so they use no inline function that other code could
// share: the linker might keep their copy, and run it on a CPU that cannot.
namespace hunch::cpu {

// Quantised weights are packed in panels of `panel_rows` rows, so that each vector lane is one output. A panel is a run
// of blocks of 32 inputs. A block has each row's f16 scale, and groups with 4 bytes for each row:
//   Q8_0  8 groups; group g has inputs 4g to 4g + 3, each plus 128
//   Q4_0  4 groups; group g has those inputs, plus 8, in its low nibbles, and the inputs 16 further in its high ones
// Group g lies in plane g mod 4, and the scales in a plane of their own. A plane runs through all panels of the matrix,
// so a core reads several streams at once, which gives it a fifth more bandwidth than one does (measured on Zen 3).
inline constexpr int kGroupBytes = 4;
inline constexpr int kPlanes = 4;
inline constexpr int kMaxTileTokens = 12;
inline constexpr int kFullPace = 64;

struct Panel {
  const std::byte* values;  // in plane 0
  size_t plane_stride;
  const uint16_t* scales;
};

// 32 quantised activations of one token.
struct InputBlock {
  int8_t values[contract::kBlock];
  float scale;
  int32_t correction;  // minus the weights' offset times the sum of the values; starts the integer sum
};

// One panel times a few tokens. Each output has one accumulator, which takes the blocks in ascending order:
//   out = fma(integer sum, weight scale * input scale, out)
struct Tile {
  Panel panel;
  const std::byte* inputs;  // [blocks][tokens], so that the operands of a block are adjacent
  int blocks;
  float* out;  // [tokens][panel_rows], aligned to 64 bytes
  // While computing, the tile requests weights from this block on, which may lie in the next panel or past the matrix.
  // At kFullPace it requests a block for each block that it computes.
  int prefetch_block;
  int prefetch_pace;
};

struct QuantizedKernels {
  int max_tokens;
  int input_block_bytes;
  // Quantises one token's row, writing a block every `stride` bytes.
  void (*quantize)(const float* row, int blocks, std::byte* out, size_t stride);
  void (*tiles[kMaxTileTokens])(const Tile& tile);  // by token count, from 1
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

struct SoftmaxSums {
  float maximum;
  float total;
};

struct Kernels {
  int panel_rows;
  QuantizedKernels q8_0;
  QuantizedKernels q4_0;
  void (*product_f32)(const Product& product);
  void (*product_f16)(const Product& product);
  void (*product_bf16)(const Product& product);
  void (*rms_norm)(const float* x, const float* gain, float epsilon, int width, float* out);
  // gate = silu(gate) * up. `count` is a multiple of 16.
  void (*silu_gate)(float* gate, const float* up, int count);
  // Replaces each score by exp(score - maximum). Overwrites the row up to the next multiple of 16.
  SoftmaxSums (*exponentiate)(float* scores, int count);
  // `count` is a multiple of 16.
  void (*to_f16)(const float* values, int count, uint16_t* out);
};

namespace portable {
const Kernels& kernels();
}
namespace avx2 {
const Kernels& kernels();
// The quantisers for InputBlock, which AVX-512 shares.
void quantize_for_q8_0(const float* row, int blocks, std::byte* out, size_t stride);
void quantize_for_q4_0(const float* row, int blocks, std::byte* out, size_t stride);
}  // namespace avx2
namespace avx512 {
const Kernels& kernels();
}

}  // namespace hunch::cpu
