#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "backends/local_stage.h"
#include "hunch/device.h"
#include "hunch/error.h"
#include "hunch/isa.h"

// The back ends that can run a model. A new one implements BackendType, and adds a row to the table in registry.cc.
namespace hunch {

struct BackendSetup {
  std::string name;  // of the device
  int threads = 1;   // for what runs on the CPU
  CacheTypes cache_types;
  int ram_expert_layers = 0;  // the first layers, whose experts stay in the system's memory
  std::function<void(std::string_view)> log;
  size_t spare_bytes = 128 << 20;  // that a device's KV cache takes ahead of its need; it frees them beyond twice that
  bool is_tested = false;          // takes shortlists, and runs ops without weights, even where that gains nothing
  Isa isa = Isa::scalar;           // of hunch's own kernels
  std::optional<uint64_t> expert_cache_bytes;    // has the cpu back end read experts on demand
  std::optional<gguf::TensorType> lacking_type;  // for tests: one that the device is taken not to multiply
};

// Opens back ends of one type, and says beforehand how much memory they will take.
class BackendType {
 public:
  virtual ~BackendType() = default;

  // Those that a user can name.
  virtual std::vector<Device> devices() const = 0;
  virtual std::unique_ptr<LocalBackend> open(const BackendSetup& setup) const = 0;

  // Names a part of the graph that it cannot run. Empty if it runs all.
  virtual std::string_view missing_op(const Graph& /*graph*/) const { return {}; }

  // The size of a tensor once it is loaded.
  virtual uint64_t weight_bytes(const gguf::Tensor& tensor, const BackendSetup& setup) const = 0;
  // The sizes of the pages and states of a graph's KV cache.
  virtual CacheUse empty_cache(const Graph& graph, const BackendSetup& setup) const = 0;
  // The scratch memory for a model whose activations and logits take so many bytes.
  virtual uint64_t working_bytes(uint64_t activations) const { return activations; }
  // How much of a device's free memory must be left to others.
  virtual uint64_t reserved_bytes(uint64_t /*free*/) const { return 0; }
};

// hunch's own exact kernels, which run whatever no device does. It lists no device.
const BackendType& cpu_backend_type();
// It is a module (base/modules.h), so that the program starts without a GPU's drivers, and takes no other library from
// the folder that ggml is in. Throws ErrorKind::unsupported if hunch was built without it.
const BackendType& ggml_backend_type();

struct DeviceSearch {
  std::vector<Device> devices;
  std::map<std::string, const BackendType*> types;  // by the device's name
  std::optional<Error> error;                       // why a back end could not be asked
};

// Asks every registered back end for its devices.
DeviceSearch search_devices();

// Whether the tensor belongs to one of the first layers.
bool is_in_first_layers(const gguf::Tensor& tensor, int layers);

}  // namespace hunch
