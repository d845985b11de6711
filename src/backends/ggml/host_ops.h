#pragma once

#include <atomic>
#include <exception>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "backends/cpu/cpu_backend.h"
#include "backends/ggml/processors.h"

namespace hunch::ggml {

// The cpu back end beside a device, opened at need. Beside a GPU it has its own threads. On ggml's CPU device it
// borrows ggml's, which would otherwise spin against them.
class Host {
 public:
  explicit Host(const Processors& processors) : processors_(processors) {}

  bool borrows_threads() const { return processors_.is_cpu(); }
  CpuBackend& backend();

 private:
  const Processors& processors_;
  std::unique_ptr<CpuBackend> backend_;
};

// The ops of a graph whose weights stay in RAM: the experts that the setup leaves there, and matrices that the device
// cannot multiply. Each is a stage of the cpu back end, which ggml calls as one custom op.
class HostOps {
 public:
  // Loads their weights. The graph outlives this.
  HostOps(const Graph& graph, Processors& processors, Host& host);

  bool has(const Op& op) const { return calls_.contains(&op); }
  // The operands and the result are contiguous rows.
  ggml_tensor* add(ggml_context* context, const Op& op, std::vector<ggml_tensor*> operands);

  // Around each run of a program. The second throws what an op could not throw through ggml.
  void begin_pass(std::span<const Placement> rows, const std::vector<Token>& tokens);
  void end_pass();

 private:
  struct Call {
    HostOps* owner = nullptr;
    std::unique_ptr<Stage> stage;
    ValueShape result{};
    int operands = 0;
    std::atomic<bool> is_over = false;  // in this pass
  };

  static void on_thread(ggml_tensor* result, int thread, int threads, void* data) noexcept;
  void compute(const Call& call, ggml_tensor* result) const;

  Host& host_;
  std::map<const Op*, Call> calls_;
  // Of this pass, without its padding.
  size_t rows_ = 0;
  size_t selected_ = 0;
  std::vector<Token> tokens_;
  std::exception_ptr error_;
};

}  // namespace hunch::ggml
