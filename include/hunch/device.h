#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// GPUs, which hunch reaches through ggml (docs/gpu.md). They are outside the promise of the same bits.
namespace hunch {

struct Device {
  enum class Kind { gpu, integrated_gpu, software, cpu };

  std::string name;  // "CUDA0"
  std::string description;
  Kind kind = Kind::gpu;
  uint64_t free_bytes = 0;
  uint64_t total_bytes = 0;
};

struct DeviceList {
  std::vector<Device> devices;
  std::string trouble;  // why ggml cannot be used, if so
};

DeviceList list_devices();
// The GPU that "auto" tries first: the one with the most free memory, of those that are neither integrated nor
// emulated. If it fails its trial (device_trial.h), "auto" goes on to the next.
std::optional<Device> best_device(const std::vector<Device>& devices);

struct DeviceOptions {
  // "cpu" for hunch's own exact kernels, "auto" for the best GPU if there is one, or a device's name.
  std::string name = "cpu";
  std::optional<int> layers;             // on the device; default: as many as fit
  std::optional<int> ram_expert_layers;  // the first layers whose experts stay in RAM; default: as few as need be
  std::optional<uint64_t> memory;        // bytes of the device to plan with; default: what is free

  // Hears what runs where, and of each op that the device lacks.
  std::function<void(std::string_view line)> log;
};

}  // namespace hunch
