#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "backends/local_stage.h"
#include "hunch/device.h"

// The ggml back end is a module that is loaded when a device is asked for. So the program starts without a GPU's
// drivers, and takes no other library from the folder that ggml is in.
namespace hunch {

struct DeviceSetup {
  std::string name;
  int threads = 1;  // for what runs on the CPU
  CacheTypes cache_types;
  int ram_expert_layers = 0;
  std::function<void(std::string_view)> log;
  size_t spare_bytes = 128 << 20;  // that a cache takes ahead of its need; it gives them back beyond twice that
  bool is_tested = false;          // takes shortlists, and runs ops without weights, even where that gains nothing
};

class DeviceModule {
 public:
  virtual ~DeviceModule() = default;
  virtual std::vector<Device> devices() const = 0;
  virtual std::unique_ptr<LocalBackend> open(const DeviceSetup& setup) const = 0;
};

// Lasts as long as the process. Throws ErrorKind::unsupported, with the cause, if there is no such module.
const DeviceModule& ggml_module();

// Whether the tensor belongs to one of the first layers.
bool is_in_first_layers(const gguf::Tensor& tensor, int layers);

}  // namespace hunch
