#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "gguf/reader.h"

// Light ops, for which plain loops are fast enough. So the reference and the cpu back end share one definition of each,
// in backends/row_functions.cc. A row of *streams* is several residual streams side by side, as hyper-connections have.
namespace hunch::row {

struct TokenId {};  // one number, which a later stage can read from the residual stream
struct Position {};
struct Lookup {  // the rows of a small table whose numbers are the operand, side by side
  gguf::Tensor table;
};
struct Clamp {
  float low;
  float high;
};

struct Standardize {  // (x - means) * factors
  gguf::Tensor means;
  gguf::Tensor factors;
};

struct MeanOfStreams {
  int width;  // of each
};
// Operands: weights, as [stream][stream of the result], and then one or more rows of streams.
struct MixStreams {
  int width;
};
// For each stream of two operands, the signed root of their scaled dot product.
struct MatchStreams {
  int width;
};
// DeepSeek's manifold-constrained hyper-connections turn their operand into weights for MixStreams. The first `streams`
// give a block's input. Any others spread its output, and mix the streams by a doubly stochastic matrix.
struct StreamWeights {
  static constexpr int kMaxStreams = 16;

  gguf::Tensor scales;  // one for each of those parts
  gguf::Tensor biases;
  int streams;
  int iterations;  // of Sinkhorn and Knopp's normalisation
  float epsilon;
};

// The rest read their operand at earlier positions too.
inline constexpr int kMaxLookBack = 1024;  // DeepSeek-V4 pools 128

struct Convolve {       // each channel by itself, with zeros before the text
  gguf::Tensor kernel;  // a row of taps for each channel, the oldest first
  std::optional<gguf::Tensor> biases;
  int dilation = 1;
};
// At the last position of each block, the mean of its rows; zeros elsewhere. With `biases`, the operand is values and
// then scores, whose softmax weighs each channel. If both are twice the result's width, their first halves are pooled
// with the next block.
struct Pool {
  int block;
  int width;
  std::optional<gguf::Tensor> biases;  // of the scores, with a row for each position of a block
};
// From token ids, rows of a table side by side. Each head picks its row by a hash of the last 2, 3... tokens.
struct NgramEmbed {
  gguf::Tensor table;
  std::vector<int64_t> multipliers;  // for the latest token first
  std::vector<int64_t> first_rows;   // by head, those of the shortest n-grams first
  std::vector<int64_t> row_counts;
  int separator;  // stands for the tokens before it, and before the text
};

using Op = std::variant<TokenId, Position, Lookup, Clamp, Standardize, MeanOfStreams, MixStreams, MatchStreams,
                        StreamWeights, Convolve, Pool, NgramEmbed>;

}  // namespace hunch::row
