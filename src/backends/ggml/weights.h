#pragma once

#include <map>
#include <memory>
#include <tuple>
#include <vector>

#include "backends/ggml/processors.h"

namespace hunch::ggml {

// How a graph reads a tensor.
enum class Role {
  matrix,
  experts,     // a stack of matrices
  numbers,     // as f32
  transposed,  // likewise
  table,       // by rows, which the host looks up, as llama.cpp does: a pass needs very few of them
};

// Whether the device multiplies by this matrix or stack when it lies in that memory.
bool can_multiply(const Processors& processors, const gguf::Tensor& tensor, Role role,
                  ggml_backend_buffer_type_t memory);

struct Weight;
using WeightKey = std::tuple<const InputFile*, uint64_t, int64_t, Role>;
// What the stages of a back end share. A weight lasts while a stage holds it.
using WeightIndex = std::map<WeightKey, std::weak_ptr<Weight>>;

// One stage's weights, but for those of its HostOps. They are asked for first, and then loaded together, into one
// buffer for each kind of memory.
class StageWeights {
 public:
  StageWeights(Processors& processors, WeightIndex& index, size_t most_tensors)
      : processors_(processors), index_(index), most_tensors_(most_tensors) {}

  // Null for a table.
  ggml_tensor* get(const gguf::Tensor& tensor, Role role);
  // A few numbers that come from no file.
  ggml_tensor* add(std::vector<float> numbers);
  void load();

  void look_up(const gguf::Tensor& table, Token row, std::span<float> out) const;

 private:
  struct Batch;

  ggml_backend_buffer_type_t memory_for(const gguf::Tensor& tensor, Role role);
  std::shared_ptr<Weight> create(ggml_backend_buffer_type_t memory, ggml_type type, std::vector<int64_t> shape);

  Processors& processors_;
  WeightIndex& index_;
  size_t most_tensors_;
  std::map<WeightKey, std::shared_ptr<Weight>> held_;
  std::vector<std::shared_ptr<Weight>> created_;
  std::map<ggml_backend_buffer_type_t, std::shared_ptr<Batch>> batches_;
};

}  // namespace hunch::ggml
