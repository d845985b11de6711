#pragma once

#include <climits>
#include <memory>
#include <optional>

#include "distributed/ring/ring.h"
#include "runtime/device_plan.h"
#include "runtime/model_layers.h"

namespace hunch {

// The options with which a model runs: as `with_expert_cache` gives them, once the device has had its trial.
struct FittedOptions {
  FittedOptions(const Model& model, const EngineOptions& asked, const NeuralDrafter& draft);

  EngineOptions options;
};

// Where a model's layers run: on the CPU, on a device, divided between the two, or on a ring of machines that begins
// with this one. The planner (distributed/planner) makes every division. This outlives what it loads.
class ModelPlacement {
 public:
  enum class Scope { this_machine, with_stages };  // whether the options' stages are used

  // Loads nothing yet. Without stages, throws if the models cannot fit in memory.
  ModelPlacement(Model model, const FittedOptions& fitted, const NeuralDrafter& draft, Scope scope);
  ModelPlacement(const Model& model, const EngineOptions& options, const NeuralDrafter& draft = {})
      : ModelPlacement(model, FittedOptions(model, options, draft), draft, Scope::this_machine) {}

  // Nothing on the CPU alone, or in a ring.
  const std::optional<DevicePlan>& plan() const { return plan_; }
  // The device that this machine uses, if any.
  std::optional<Device> device() const;
  // The back end for the output head.
  Backend& backend();
  // That one too, unless it is a device that lacks kernels for the drafter. The log then hears that the CPU runs it.
  Backend& backend_for(const NeuralDrafter& draft);
  // For all that runs on the CPU. Beside a device, the first call opens it.
  Backend& cpu_backend();

  // With stages, waits for them and forms the ring.
  LanguageModel load(const Taps& taps = {});
  // Makes the loaded layers give other taps, with the same weights. On one machine it returns the stage that is to
  // replace them. A ring forms again instead, at its next recovery. Either way the KV caches are lost.
  std::unique_ptr<Stage> change_taps(const Taps& taps);
  // Once a ring has formed, the longest context that its machines have room for.
  int max_context() const { return max_context_; }

 private:
  const BackendChoice* device_choice() const;

  Model model_;
  std::function<void(std::string_view line)> log_;
  int max_context_ = INT_MAX;
  BackendChoice cpu_choice_;
  std::unique_ptr<Backend> cpu_beside_device_;

  // On one machine.
  std::optional<DevicePlan> plan_;
  std::unique_ptr<Backend> device_;
  std::unique_ptr<Backend> cpu_;  // if there is no device

  // In a ring.
  StageOptions stages_;
  std::unique_ptr<ModelLayers> ring_layers_;
  std::unique_ptr<ring::Network> network_;
  ring::Ring* ring_ = nullptr;  // which the caller of `load` owns
};

}  // namespace hunch
