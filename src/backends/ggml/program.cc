#include "backends/ggml/program.h"

namespace hunch::ggml {

Program::Program(Processors& processors, const Feeds& feeds, size_t most_tensors)
    : processors_(processors),
      shape_(feeds.shape()),
      context_(new_context(most_tensors + shape_.size())),
      graph_(ggml_new_graph_custom(context(), most_tensors + shape_.size(), false)) {
  for (const auto& [name, extents] : shape_)
    ggml_set_input(inputs_[name] = ggml_new_tensor(context(), feeds[name].type, GGML_MAX_DIMS, extents.data()));
}

ggml_tensor* Program::compute(ggml_tensor* tensor) {
  ggml_build_forward_expand(graph_, tensor);
  return tensor;
}

void Program::add_output(const std::string& name, ggml_tensor* tensor) {
  // The mark protects only memory that the tensor owns.
  if (tensor->view_src != nullptr || tensor->op == GGML_OP_NONE) tensor = ggml_cont(context(), tensor);
  ggml_set_output(tensor);
  outputs_[name] = compute(tensor);
}

void Program::run(const Feeds& feeds) {
  if (ggml_graph_n_nodes(graph_) == 0) return;
  if (!scheduler_) scheduler_ = processors_.schedule(graph_);
  for (const auto& [name, tensor] : inputs_) {
    const bool is_used = tensor->buffer != nullptr;
    if (is_used) ggml_backend_tensor_set(tensor, feeds[name].data.get(), 0, ggml_nbytes(tensor));
  }
  processors_.compute(scheduler_.get(), graph_);
}

}  // namespace hunch::ggml
