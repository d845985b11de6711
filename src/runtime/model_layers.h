#pragma once

#include <map>
#include <memory>
#include <optional>

#include "distributed/ring/layers.h"
#include "runtime/backend_choice.h"
#include "runtime/device_plan.h"

namespace hunch {

// A model's file and one back end, for a coordinator or a stage.
class ModelLayers final : public ring::Layers {
 public:
  // Times a few layers, and keeps none of them.
  ModelLayers(Model model, const EngineOptions& options);

  Backend& backend() { return *backend_; }
  const std::optional<Device>& device() const { return device_; }

  const Facts& facts() const override { return facts_; }
  bool has_changed() const override { return model_.has_changed(); }
  ring::Machine machine() override;
  uint64_t hash(int layer) override;
  std::unique_ptr<LocalStage> load(int first, int end, const Taps& taps, const Progress& progress) override;

 private:
  double measure_speed();
  uint64_t memory() const;

  Model model_;
  BackendChoice choice_;
  std::optional<uint64_t> budget_;
  DeviceOptions device_options_;
  std::optional<Device> device_;
  std::unique_ptr<LocalBackend> backend_;
  Facts facts_;
  std::map<int, std::unique_ptr<Stage>> held_;  // each keeps one layer's weights, which can so be freed by themselves
  std::map<int, uint64_t> hashes_;
  double ms_a_byte_;
};

}  // namespace hunch
