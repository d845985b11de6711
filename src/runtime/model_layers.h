#pragma once

#include <map>
#include <memory>
#include <optional>

#include "distributed/ring/layers.h"
#include "runtime/backend_choice.h"
#include "runtime/device_plan.h"
#include "runtime/model_pieces.h"

namespace hunch {

// This machine's part in a ring, as coordinator or stage: loads any range of a model's layers on one back end.
class ModelLayers final : public ring::Layers {
 public:
  // Measures this machine's speed on a few layers, and keeps none of them loaded.
  ModelLayers(const Model& model, const EngineOptions& options);
  // For a stage that has only a model's graphs. It has no hashes or pieces, and its facts are only those of the layers.
  // The speed is measured on `timed`, which has the same shapes. Both architectures must outlive it.
  ModelLayers(const Architecture& architecture, const Architecture& timed, const EngineOptions& options);

  Backend& backend() { return *backend_; }
  // Null on the CPU.
  const BackendChoice* device() const { return device_ ? &*device_ : nullptr; }
  bool holds(int layer) const { return held_.contains(layer); }
  // Of a coordinator, whose facts no other thread reads.
  void set_taps(const Taps& taps) {
    tap_width(taps, facts_.layers());  // throws for taps that stages cannot pass on
    facts_.taps = taps;
  }

  const Facts& facts() const override { return facts_; }
  bool has_changed() const override { return file_ && file_->model.has_changed(); }
  planner::Machine machine() override;
  uint64_t hash(int layer) override;
  ring::PieceSource* pieces() override { return file_ ? &file_->pieces : nullptr; }
  void save_hashes() override;
  int tap_width(const Taps& taps, int end) const override;
  std::unique_ptr<LocalStage> load(int first, int end, const Taps& taps, const Progress& progress) override;

 private:
  struct File {
    File(Model opened, const std::filesystem::path& hashes_folder);

    Model model;
    RememberedHashes hashes;
    ModelPieces pieces;
  };

  void try_device_on(int first, int end);
  double measure_speed();
  uint64_t memory() const;

  std::unique_ptr<File> file_;
  const Architecture& architecture_;
  const Architecture& timed_;
  BackendChoice cpu_;  // A ring has one demand for all its machines, in this back end's sizes.
  std::optional<uint64_t> budget_;
  std::optional<uint64_t> device_budget_;
  std::optional<BackendChoice> device_;
  // While "auto" has tried the device only on `timed_`, whose weights are zeros.
  std::optional<EngineOptions> options_for_trial_;
  std::unique_ptr<LocalBackend> backend_;
  Facts facts_;
  // A stage for each layer keeps that layer's weights loaded, so that a new plan frees only the layers that move away.
  std::map<int, std::unique_ptr<Stage>> held_;
  double ms_per_byte_;  // 0 until there has been memory to measure it
};

}  // namespace hunch
