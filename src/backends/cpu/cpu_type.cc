#include "backends/cpu/cpu_backend.h"
#include "backends/cpu/dispatch.h"
#include "backends/cpu/stage_cache.h"
#include "backends/registry.h"

namespace hunch {
namespace {

class CpuType final : public BackendType {
 public:
  std::vector<Device> devices() const override { return {}; }

  std::unique_ptr<LocalBackend> open(const BackendSetup& setup) const override {
    return std::make_unique<CpuBackend>(cpu::kernels_for(setup.isa), setup.threads, setup.cache_types,
                                        setup.expert_cache_bytes);
  }

  uint64_t weight_bytes(const gguf::Tensor& tensor, const BackendSetup& setup) const override {
    const bool is_matrix = tensor.shape.size() > 1;
    return is_matrix ? cpu::PackedMatrix(tensor, cpu::kernels_for(setup.isa)).bytes() : tensor.width() * sizeof(float);
  }

  CacheUse empty_cache(const Graph& graph, const BackendSetup& setup) const override {
    return cpu::StageCache(graph, setup.cache_types).use();
  }
};

}  // namespace

const BackendType& cpu_backend_type() {
  static const CpuType type;
  return type;
}

}  // namespace hunch
