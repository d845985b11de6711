#pragma once

#include <memory>
#include <optional>

#include "runtime/device_plan.h"

namespace hunch {

// What runs a model that has this machine to itself: the CPU, a device, or each a part of the layers.
class Hardware {
 public:
  // Loads nothing yet. Throws if the models cannot fit in memory.
  Hardware(Model model, const EngineOptions& options, const NeuralDrafter& draft = {});

  const std::optional<DevicePlan>& plan() const { return plan_; }
  // For the output head and the drafters.
  Backend& backend() { return device_ ? *device_ : *cpu_; }
  LanguageModel load(const Taps& taps = {});

 private:
  Model model_;
  std::optional<DevicePlan> plan_;
  std::unique_ptr<Backend> device_;
  std::unique_ptr<Backend> cpu_;
};

}  // namespace hunch
