#pragma once

#include <limits>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "gguf/reader.h"
#include "graph/activation.h"
#include "graph/row_ops.h"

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
  // A row cache keeps one row for each position, and no separate keys and values. It has one head.
  bool has_rows = false;
  int block = 1;  // a row cache may keep only the last position of each block of so many
};

// What a recurrent layer keeps: a matrix for each head, and its input at the last positions. Either may be absent.
struct StateShape {
  static constexpr int kMaxTaps = 8;   // of DeltaNet's convolution
  static constexpr int kColumns = 32;  // DeltaNet's columns are a multiple of this, and a scan's of its half

  int key_heads = 0;
  int heads = 0;
  int width = 0;                                           // of a key or a query
  int taps = 1;                                            // the positions whose input it reads, its own included
  int columns = width;                                     // of a value
  int channels = 2 * key_heads * width + heads * columns;  // of the input
  bool is_scan = false;

  // GGUF has DeltaNet's key heads take turns.
  int key_head_of(int head) const { return is_scan ? head / (heads / key_heads) : head % key_heads; }
};

enum class Axis { time, row, column };

// Rotary position embedding: channels 2i and 2i + 1 of each head turn by position * frequencies[i] radians.
struct Rope {
  int head_width;
  std::vector<double> frequencies;  // at most head_width / 2; further channels stay as they are
  bool pairs_halves = false;        // channel i turns with channel i + frequencies.size() instead, as in NeoX
  double magnitude = 1;             // multiplies the channels that turn
  // LongRoPE: a text of more than `short_context` tokens has these frequencies instead, at all its positions.
  std::vector<double> long_frequencies;
  int short_context = std::numeric_limits<int>::max();
  int shift = 0;           // is added to every position
  int first = 0;           // so many channels of each head come before those that turn
  std::vector<Axis> axes;  // by frequency, whose offset counts; if empty, the time's does for all

  const std::vector<double>& frequencies_for(bool is_long) const {
    return is_long && !long_frequencies.empty() ? long_frequencies : frequencies;
  }
  bool operator==(const Rope&) const = default;
};

// Which keys a node attends to. By default: its committed prefix, its ancestors and itself.
struct Reach {
  int window = 0;             // if not 0, no key more than window - 1 positions before its own
  bool sees_block = false;    // also those of the last node of its segment, whose path must pass through it
  bool sees_picture = false;  // also those of the nodes that Node::ahead counts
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

// How a mixture turns its scores into a choice of experts, and into their weights.
struct Routing {
  static constexpr int kMaxExperts = 4096;
  static constexpr int kMaxGroups = 64;
  enum class Score { softmax, sigmoid, root_softplus };

  Score score = Score::softmax;
  bool normalizes = true;  // the chosen experts' weights sum to 1
  float scale = 1;         // and are then multiplied by this
  // Experts are chosen only from the best of some equal groups.
  int groups = 1;
  int groups_used = 1;
  std::optional<gguf::Tensor> biases;  // count for the choice, but not for the weights

  // A softmax over the experts with the best scores.
  bool is_plain() const { return score == Score::softmax && normalizes && scale == 1 && groups == 1 && !biases; }
};

namespace op {

struct Input {
  std::string name;
};
struct Output {
  std::string name;
};
struct Embed {  // the table's row for each of the pass's tokens, times the scale
  gguf::Tensor table;
  float scale = 1;
  bool takes_given = false;  // Values::given replace rows, and are not scaled
};
struct RmsNorm {                     // of each run of this width, which is the whole row or a head
  std::optional<gguf::Tensor> gain;  // for one run, or for the whole row
  int width;
  float epsilon;

  std::vector<float> read_gain() const { return gain ? gain->read_floats() : std::vector<float>(width, 1); }
};
struct LayerNorm {
  gguf::Tensor gain;
  std::optional<gguf::Tensor> bias;
  float epsilon;

  std::vector<float> read_bias() const { return bias ? bias->read_floats() : std::vector<float>(gain.width()); }
};
struct Linear : Projection {};  // as many of the first outputs as its result is wide
struct GroupedLinear {          // each of the equal runs of a row has its own run of the matrix's rows
  gguf::Tensor weight;
  int groups;
};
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
// An encoder's attention, which has no cache: a row sees all rows of its segment. Operands: queries, keys, values.
struct FullAttention {
  int heads;
  std::optional<float> scale;  // as in Scoring
};
struct RowWrite {
  Cache cache;
};
// Attention over a row cache: latent, sparse or compressed. Operands: the queries, and perhaps a choice of blocks.
struct RowAttention {
  Cache cache;
  int heads;
  int key_heads = 1;    // a row starts with their keys
  int first_value = 0;  // where their values start, which may be within the keys
  int value_width;      // of a head
  Scoring scoring;
  // With a `block` of positions, a query attends to the chosen whole blocks, or else to all, and to the positions after
  // the last whole one. With `pooled`, that cache's row stands for a block, and it attends to all of `cache`'s window.
  int block = 0;
  std::optional<Cache> pooled;
};
// The numbers of the blocks that score best, in ascending order. Operands: queries, and perhaps a weight for each. A
// block's score is the weighted sum of the positive products of the queries with its row.
struct BestBlocks {
  Cache cache;
  int count;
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
// Mamba2's selective scan. Operands: the values, keys and queries (x, B and C), and each head's time step.
struct Scan {
  StateShape shape;
  gguf::Tensor decay_rates;  // as in DeltaNet
  gguf::Tensor step_biases;
  gguf::Tensor skips;  // for each head, the share of its values that goes straight to the output
  int state;
};
struct GatedFfn {  // down(activation(gate(x), up(x)))
  gguf::Tensor gate;
  gguf::Tensor up;
  gguf::Tensor down;
  Activation activation;
};
// A mixture of gated FFNs. Operands: the input, a score for each expert, and perhaps the numbers of those to use.
struct Experts {
  static constexpr int kMaxUsed = 64;

  ExpertStack gate;
  std::optional<ExpertStack> up;  // without it, the gates are their own values
  ExpertStack down;
  int used;
  Activation activation;
  Routing routing;
  float limit = 0;  // if not 0, no gate is above it, and no value further from zero
};
struct Gate {  // operands: the gates, each for an equal run of the values; and the values
  Activation activation;
};
struct Activate {  // a gate whose value is 1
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
struct Concat {        // the operands side by side, or their equal runs in turn
  int runs = 1;
};
struct RowWise {
  row::Op kind;
  std::optional<int> state;  // keeps the operand's earlier rows, for a kind that reads them
};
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
               op::SelectRows, op::MergeRows, op::Concat, op::GroupedLinear, op::RowWrite, op::RowAttention,
               op::BestBlocks, op::Scan, op::RowWise, op::PickedLinear, op::BlockConvolution, op::LayerNorm,
               op::FullAttention, op::Activate>
      kind;
  std::vector<Value> operands;
  Value result;  // unset for Output and for a cache's writes
};

}  // namespace hunch
