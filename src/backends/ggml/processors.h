#pragma once

#include <ggml-cpp.h>

#include <set>
#include <string>
#include <vector>

#include "backends/registry.h"

namespace hunch::ggml {

// Of ggml's devices, those that can run a whole graph.
std::vector<Device> find_devices();

// Holds the descriptions of so many tensors, and of one graph over them, but no data.
ggml_context_ptr new_context(size_t tensors);

// A device, and the CPU for what it lacks. They may be the same.
class Processors {
 public:
  explicit Processors(BackendSetup setup);

  const BackendSetup& setup() const { return setup_; }
  bool is_cpu() const { return backends_.size() == 1; }
  bool supports(const ggml_tensor* op) const { return ggml_backend_dev_supports_op(device_, op); }
  ggml_backend_buffer_type_t memory() const { return ggml_backend_dev_buffer_type(device_); }
  // On the CPU device, memory in which matrices are repacked for its kernels.
  std::vector<ggml_backend_buffer_type_t> repacking_memories() const;

  // For all tensors of the context. Throws if the memory is full.
  ggml_backend_buffer_ptr allocate(ggml_context* context, ggml_backend_buffer_type_t memory,
                                   std::string_view what) const;
  // Places each op, and gives the graph working memory. It then runs any number of times.
  ggml_backend_sched_ptr schedule(ggml_cgraph* graph);
  size_t working_bytes(ggml_backend_sched* scheduler) const;
  void compute(ggml_backend_sched* scheduler, ggml_cgraph* graph) const;

  // Logs it the first time.
  void note_fallback(const std::string& what);

 private:
  [[noreturn]] void fail_for_memory(std::string_view where, std::string_view what) const;

  BackendSetup setup_;
  ggml_backend_dev_t device_;
  std::vector<ggml_backend_ptr> backends_;  // the CPU last
  std::set<std::string> fallbacks_;
};

}  // namespace hunch::ggml
