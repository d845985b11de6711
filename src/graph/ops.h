#pragma once

#include <string>
#include <variant>
#include <vector>

#include "gguf/reader.h"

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
};

// Rotary position embedding: channels 2i and 2i + 1 of each head turn by position * frequencies[i] radians.
struct Rope {
  int head_width;
  std::vector<double> frequencies;  // at most head_width / 2; further channels stay as they are
  bool pairs_halves = false;        // channel i turns with channel i + frequencies.size() instead, as in NeoX

  bool operator==(const Rope&) const = default;
};

// Which keys a node attends to. By default: its committed prefix, its ancestors and itself.
struct Reach {
  int window = 0;           // if not 0, no key more than window - 1 positions before its own
  bool sees_block = false;  // also those of the last node of its segment, whose path must pass through it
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
struct RmsNorm {  // of each run of the gain's width, which is the whole row or a head
  gguf::Tensor gain;
  float epsilon;
};
struct Linear {
  gguf::Tensor weight;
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
};
struct GatedFfn {  // down(silu(gate(x)) * up(x))
  gguf::Tensor gate;
  gguf::Tensor up;
  gguf::Tensor down;
};
struct Add {};
struct Scale {
  float factor;
};
struct SelectRows {};  // keeps the rows of the nodes that want output
struct MergeRows {};   // the first operand, with the selected rows of the second in their places
struct Concat {};      // the operands side by side

}  // namespace op

struct Op {
  std::variant<op::Input, op::Output, op::Embed, op::RmsNorm, op::Linear, op::Rotate, op::KvWrite, op::Attention,
               op::GatedFfn, op::Add, op::Scale, op::SelectRows, op::MergeRows, op::Concat>
      kind;
  std::vector<Value> operands;
  Value result;  // unset for Output and KvWrite
};

}  // namespace hunch
