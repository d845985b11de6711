#pragma once

#include <optional>
#include <string>

#include "runtime/backend_choice.h"

namespace hunch {

// Nothing for hunch's own kernels. Throws if a named device does not exist.
std::optional<Device> chosen_device(const DeviceOptions& options);

// A line for the log.
std::string describe_placement(const Device& device, std::string_view what);

// A device's share of a model on one machine: the first layers, the output head and the drafters.
struct DevicePlan {
  Device device;
  int layers;
  int all_layers;
  int ram_expert_layers;
  uint64_t weights;
  double cache_share;   // of all that a sequence takes
  uint64_t cache_room;  // bytes
  int context;          // that it has room for

  // Whether what it holds takes none of the system's memory.
  bool has_own_memory() const { return device.kind == Device::Kind::gpu; }
  // What is left of a model's needs for the system's memory.
  MemoryNeeds beside(MemoryNeeds needs) const;
  std::string describe() const;
};

// Puts as much on the chosen device as fits: a mixture first leaves experts in RAM, and then later layers go to the
// CPU. Nothing if there is no device, or "auto" finds no room on it.
std::optional<DevicePlan> plan_device(const Model& model, const NeuralDrafter& draft, const EngineOptions& options);

}  // namespace hunch
