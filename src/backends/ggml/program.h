#pragma once

#include <map>
#include <string>
#include <vector>

#include "backends/ggml/feeds.h"
#include "backends/ggml/processors.h"

namespace hunch::ggml {

// A ggml graph for passes of one shape, with its working memory. It is built once and run many times.
class Program {
 public:
  Program(Processors& processors, const Feeds& feeds, size_t most_tensors);

  // For building it.
  ggml_context* context() const { return context_.get(); }
  bool has_input(const std::string& name) const { return inputs_.contains(name); }
  ggml_tensor* input(const std::string& name) const { return inputs_.at(name); }
  // Adds the tensor to the graph, after all that it needs. Devices fuse ops that follow each other.
  ggml_tensor* compute(ggml_tensor* tensor);
  void add_output(const std::string& name, ggml_tensor* tensor);

  void run(const Feeds& feeds);
  bool has_output(const std::string& name) const { return outputs_.contains(name); }
  // Of the latest run.
  template <class T>
  std::vector<T> read(const std::string& name, int first_row, int rows) const {
    const ggml_tensor* tensor = outputs_.at(name);
    std::vector<T> items(rows * tensor->ne[0]);
    ggml_backend_tensor_get(tensor, items.data(), first_row * tensor->nb[1], items.size() * sizeof(T));
    return items;
  }

  const std::map<std::string, Extents>& shape() const { return shape_; }
  size_t working_bytes() const { return scheduler_ ? processors_.working_bytes(scheduler_.get()) : 0; }

 private:
  Processors& processors_;
  std::map<std::string, Extents> shape_;
  ggml_context_ptr context_;
  ggml_cgraph* graph_;
  std::map<std::string, ggml_tensor*> inputs_;
  std::map<std::string, ggml_tensor*> outputs_;
  ggml_backend_sched_ptr scheduler_;
};

}  // namespace hunch::ggml
