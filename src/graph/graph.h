#pragma once

#include <string>
#include <vector>

#include "graph/ops.h"

namespace hunch {

struct ValueShape {
  int width;
  bool selected = false;  // has a row only for each node that wants output

  bool operator==(const ValueShape&) const = default;
};

// A tensor that a graph reads.
struct TensorUse {
  gguf::Tensor tensor;
  double share;  // of it, for one row: less than all of the experts, and next to nothing of an embedding table
};

// A recording of coarse ops, in the order in which they run. It holds no weights, only where to read them. Each op
// checks its shapes as it is recorded, and throws an error that names the tensor.
class Graph {
 public:
  Value input(std::string name, int width);
  void output(std::string name, Value x);

  Value embed(const gguf::Tensor& table, float scale = 1, bool takes_given = false);
  Value rms_norm(Value x, const gguf::Tensor& gain, float epsilon);
  Value head_norm(Value x, const std::optional<gguf::Tensor>& gain, int head_width, float epsilon);
  Value layer_norm(Value x, const gguf::Tensor& gain, const std::optional<gguf::Tensor>& bias, float epsilon);
  Value linear(Value x, const gguf::Tensor& weight, const std::optional<gguf::Tensor>& bias = {});
  // The same for the first outputs alone. It shares the whole matrix with other graphs.
  Value linear_part(Value x, const gguf::Tensor& weight, int outputs);
  // The weight may have a third dimension for the groups.
  Value grouped_linear(Value x, const gguf::Tensor& weight, int groups);
  Value rope(Value x, const Rope& rope);
  Cache kv_write(Value keys, Value values, int heads, int window = 0);
  Value attention(Value queries, Cache cache, int heads, Reach reach = {}, Scoring scoring = {});
  Value full_attention(Value queries, Value keys, Value values, int heads, std::optional<float> scale = {});
  Cache row_write(Value rows, int window = 0, int block = 1);
  Value row_attention(Value queries, op::RowAttention attention, std::optional<Value> blocks = {});
  Value best_blocks(Value queries, std::optional<Value> weights, Cache cache, int count);
  Value scan(Value channels, Value steps, op::Scan scan);
  Value delta_net(Value channels, Value decays, Value strengths, op::DeltaNet net);
  Value gated_ffn(Value x, const gguf::Tensor& gate, const gguf::Tensor& up, const gguf::Tensor& down,
                  Activation activation = Activation::silu);
  Value experts(Value x, Value scores, op::Experts experts, std::optional<Value> chosen = {});
  Value gate(Value gates, Value x, Activation activation);
  Value activate(Value x, Activation activation);
  Value soft_cap(Value x, float limit);
  Value columns(Value x, op::Columns columns, int runs = 1);
  Value add(Value a, Value b);
  Value scale(Value x, float factor);
  Value select_rows(Value x);
  Value merge_rows(Value all, Value selected);
  Value picked_linear(Value x, const gguf::Tensor& stack);
  Value block_convolution(Value x, Value terms, const gguf::Tensor& base, int group);
  Value concat(std::vector<Value> parts, int runs = 1);
  Value row_wise(row::Op kind, std::vector<Value> operands);

  Value repeat(Value x, int times) { return columns(x, {0, shape(x).width, 0}, times); }
  Value silu(Value x) { return gate(x, x, Activation::sigmoid); }

  // BERT's first token has outliers that 8 bits serve badly, and in a short text no mean hides such errors. So for
  // those rows, linears and FFNs with quantised weights also multiply what rounding took from their input, and add
  // that.
  void refine() { refines_ = true; }
  bool refines() const { return refines_; }

  // Lists a tensor whose numbers the caller has folded into an op's options.
  void note(const gguf::Tensor& tensor, double share = 1) { tensors_.push_back({tensor, share}); }

  const std::vector<Op>& ops() const { return ops_; }
  const std::vector<ValueShape>& shapes() const { return shapes_; }
  const ValueShape& shape(Value x) const { return shapes_[x.id]; }
  const std::vector<CacheShape>& caches() const { return caches_; }
  const std::vector<Rope>& ropes() const { return ropes_; }
  const std::vector<StateShape>& states() const { return states_; }
  const std::vector<TensorUse>& tensors() const { return tensors_; }
  // Whether its cache can go back to any length. Sliding and recurrent layers cannot.
  bool rewinds() const;
  // The most tokens of a text that is not long, as Segment::is_long means it.
  int short_context() const;
  // The weights that a pass of one row reads through.
  double bytes_a_row() const;

 private:
  Value record(Op op, ValueShape result);
  int add_state(StateShape shape);
  // These note the tensor too.
  int use_matrix(const gguf::Tensor& tensor, int64_t inputs, double share = 1);
  void use_shape(const std::optional<gguf::Tensor>& tensor, int inputs, int rows);
  void use_stack(const ExpertStack& stack, int inputs, int outputs, int experts, int used);

  std::vector<Op> ops_;
  std::vector<ValueShape> shapes_;
  std::vector<CacheShape> caches_;
  std::vector<Rope> ropes_;
  std::vector<StateShape> states_;
  std::vector<TensorUse> tensors_;
  bool refines_ = false;
};

}  // namespace hunch
