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

// A recording of coarse ops, in the order in which they run. It holds no weights, only where to read them. Each op
// checks its shapes as it is recorded, and throws an error that names the tensor.
class Graph {
 public:
  Value input(std::string name, int width);
  void output(std::string name, Value x);

  Value embed(const gguf::Tensor& table);
  Value rms_norm(Value x, const gguf::Tensor& gain, float epsilon);
  Value head_norm(Value x, const gguf::Tensor& gain, int head_width, float epsilon);
  Value linear(Value x, const gguf::Tensor& weight);
  Value rope(Value x, const Rope& rope);
  Cache kv_write(Value keys, Value values, int heads);
  Value attention(Value queries, Cache cache, int heads, Reach reach = {});
  Value gated_ffn(Value x, const gguf::Tensor& gate, const gguf::Tensor& up, const gguf::Tensor& down);
  Value add(Value a, Value b);
  Value scale(Value x, float factor);
  Value select_rows(Value x);
  Value merge_rows(Value all, Value selected);
  Value concat(std::vector<Value> parts);

  const std::vector<Op>& ops() const { return ops_; }
  const std::vector<ValueShape>& shapes() const { return shapes_; }
  const ValueShape& shape(Value x) const { return shapes_[x.id]; }
  const std::vector<CacheShape>& caches() const { return caches_; }
  const std::vector<Rope>& ropes() const { return ropes_; }

 private:
  Value record(Op op, ValueShape result);

  std::vector<Op> ops_;
  std::vector<ValueShape> shapes_;
  std::vector<CacheShape> caches_;
  std::vector<Rope> ropes_;
};

}  // namespace hunch
