#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/backend_choice.h"

// Which device, such as a GPU, a model runs on, and how much of the model it takes.
namespace hunch {

// With fewer rows in a pass, a GPU is limited by reading weights and not by arithmetic.
inline constexpr int kGpuPrefillRows = 512;

// Whether the choice of device is left to hunch.
bool is_auto(const DeviceOptions& options);

// For a plan that is only looked at.
EngineOptions without_log(EngineOptions options);

// The back end of the device that the options name, or of each GPU for "auto", the one with the most free memory first.
// None if the options leave the model to the cpu back end. Throws if a named device does not exist.
std::vector<BackendChoice> devices_in_view(const Architecture& architecture, const EngineOptions& engine);
// The first of those that has passed its trial (auto_device.h), or else that has had none, or else the last.
std::optional<BackendChoice> choose_device(const Architecture& architecture, const EngineOptions& engine);
// Only throws as that would, before there is a model.
void expect_device(const EngineOptions& engine);

// A line for the log, which says that the device runs `what`.
std::string describe_placement(const Device& device, std::string_view what);

// A device's share of a model on one machine: the first layers, the output head and the drafters that it can run.
struct DevicePlan {
  BackendChoice backend;
  int layers;  // on the device
  int all_layers;
  uint64_t weights;                // bytes on the device
  double cache_share;              // the device's fraction of a sequence's KV cache
  uint64_t cache_room;             // bytes that the device has left for KV caches
  uint64_t spare;                  // of those, what the planned context does not need
  int context;                     // the longest that the device has room for
  uint64_t cpu_drafter_cache = 0;  // the most bytes of KV cache of a drafter that stays on the CPU
  uint64_t expert_scratch = 0;     // bytes that the CPU works in, for the experts in RAM

  // Whether what the device holds takes none of the system's memory.
  bool has_own_memory() const { return backend.device.kind == Device::Kind::gpu; }
  bool holds_all() const { return layers == all_layers && backend.setup.ram_expert_layers == 0; }
  // What is left of a model's needs for the system's memory.
  MemoryNeeds beside(MemoryNeeds needs) const;
  std::string describe() const;
};

// Puts as much on the chosen device as fits: a mixture of experts first leaves experts in RAM, and then later layers go
// to the CPU. Nothing if there is no device, or "auto" finds no room on it or remembers that it failed its trial.
std::optional<DevicePlan> plan_device(const Model& model, const NeuralDrafter& draft, const EngineOptions& options);

}  // namespace hunch
