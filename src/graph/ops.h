#pragma once

#include <limits>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "gguf/reader.h"
#include "graph/activation.h"

// The ops that a graph records. The reference back end defines the arithmetic of each.
namespace hunch {

// A block of rows by width, one row a token. An index into its graph.
struct Value {
  int id = -1;
  bool operator==(const Value&) const = default;
};

// One layer's keys and values. An index into its graph.
struct Cache {
  int id;
};

struct CacheShape {
  int heads;
  int head_width;
  int window = 0;  // if not 0, nothing reaches further back, so older positions may be forgotten
};

// A recurrent layer's heads. Value head h shares key head h mod key_heads.
struct StateShape {
  static constexpr int kMaxTaps = 8;
  static constexpr int kColumns = 32;  // the width is a multiple of this

  int key_heads;
  int heads;
  int width;  // of each head; its state is a square of this size
  int taps;   // of the convolution

  // The queries, then the keys, then the values.
  int channels() const { return (2 * key_heads + heads) * width; }
};

// Rotary position embedding: channels 2i and 2i + 1 of each head turn by position * frequencies[i] radians.
struct Rope {
  int head_width;
  std::vector<double> frequencies;  // at most head_width / 2; further channels stay as they are
  bool pairs_halves = false;        // channel i turns with channel i + frequencies.size() instead, as in NeoX
  double magnitude = 1;             // multiplies the channels that turn
  // LongRoPE: a text of more than `short_context` tokens has these frequencies instead, at all its positions.
  std::vector<double> long_frequencies;
  int short_context = std::numeric_limits<int>::max();
  int shift = 0;  // is added to every position

  const std::vector<double>& frequencies_for(bool is_long) const {
    return is_long && !long_frequencies.empty() ? long_frequencies : frequencies;
  }
  bool operator==(const Rope&) const = default;
};

// Which keys a node attends to. By default: its committed prefix, its ancestors and itself.
struct Reach {
  int window = 0;           // if not 0, no key more than window - 1 positions before its own
  bool sees_block = false;  // also those of the last node of its segment, whose path must pass through it
};

// How attention weighs the keys that it reaches.
struct Scoring {
  std::optional<float> scale;  // of the queries; by default, one over the root of a head's width
  // The scale is multiplied by 1 + growth * ln(1 + position / growth_period), with the quotient rounded down.
  float growth = 0;
  int growth_period = 1;
  std::optional<gguf::Tensor> sinks;  // for each head, the score of one more key, whose value is zero
};

// A matrix, and what is added to its products.
struct Projection {
  gguf::Tensor weight;
  std::optional<gguf::Tensor> bias;

  // Empty if there is none.
  std::vector<float> read_bias() const { return bias ? bias->read_floats() : std::vector<float>(); }
};

// The same matrix of every expert. Each has a run of the tensor's rows, of which this takes a part.
struct ExpertStack {
  gguf::Tensor weights;
  int first_row;
  int rows;
  std::optional<gguf::Tensor> biases;   // a row for each expert
  std::optional<gguf::Tensor> factors;  // a number for each, which multiplies its products

  std::vector<Projection> split() const;
};

namespace op {

struct Input {
  std::string name;
};
struct Output {
  std::string name;
};
struct Embed {  // the table's row for each of the pass's tokens
  gguf::Tensor table;
};
struct RmsNorm {  // of each run of this width, which is the whole row or a head
  std::optional<gguf::Tensor> gain;
  int width;
  float epsilon;

  std::vector<float> read_gain() const { return gain ? gain->read_floats() : std::vector<float>(width, 1); }
};
struct Linear : Projection {};  // as many of the first outputs as its result is wide
struct Rotate {
  int rope;  // an index into the graph's ropes
};
struct KvWrite {  // operands: keys, values
  Cache cache;
};
struct Attention {
  Cache cache;
  int heads;
  Reach reach;
  Scoring scoring;
};
// Gated DeltaNet. Operands: the channels before their convolution, and for each head a decay and a strength.
struct DeltaNet {
  StateShape shape;
  gguf::Tensor convolution;  // a row of taps for each channel, the oldest first
  gguf::Tensor decay_rates;  // a head's state is multiplied by exp(rate * softplus(decay + bias))
  gguf::Tensor decay_biases;
  float epsilon;  // under the root that makes queries and keys unit vectors
  int state;      // an index into the graph's states
};
struct GatedFfn {  // down(activation(gate(x), up(x)))
  gguf::Tensor gate;
  gguf::Tensor up;
  gguf::Tensor down;
  Activation activation;
};
// A mixture of gated FFNs. Operands: the input, and a score for each expert. The best are weighed by a softmax.
struct Experts {
  static constexpr int kMaxUsed = 64;

  ExpertStack gate;
  ExpertStack up;
  ExpertStack down;
  int used;
  Activation activation;
};
struct Gate {  // operands: the gates, or a single one for the whole row; and the values
  Activation activation;
};
struct SoftCap {  // limit * tanh(x / limit)
  float limit;
};
struct Columns {  // runs of `width` columns, `period` apart
  int first;
  int width;
  int period;
};
struct Add {};
struct Scale {
  float factor;
};
struct SelectRows {};  // keeps the rows of the nodes that want output
struct MergeRows {};   // the first operand, with the selected rows of the second in their places
struct Concat {};      // the operands side by side
// The product with one matrix of a stack: that which the row's token numbers.
struct PickedLinear {
  gguf::Tensor stack;
};
// A causal convolution over a block, which is a sequence's neighbouring selected rows. Operands: the rows, and for each
// tap and each group of channels, a term that is added to `base`.
struct BlockConvolution {
  gguf::Tensor base;  // a row of weights for each tap, the row's own first
  int group;          // channels
};

}  // namespace op

struct Op {
  std::variant<op::Input, op::Output, op::Embed, op::RmsNorm, op::Linear, op::Rotate, op::KvWrite, op::Attention,
               op::DeltaNet, op::GatedFfn, op::Experts, op::Gate, op::SoftCap, op::Columns, op::Add, op::Scale,
               op::SelectRows, op::MergeRows, op::Concat, op::PickedLinear, op::BlockConvolution>
      kind;
  std::vector<Value> operands;
  Value result;  // unset for Output and KvWrite
};

}  // namespace hunch
