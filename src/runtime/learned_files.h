#pragma once

#include <filesystem>

#include "hunch/engine.h"
#include "runtime/device_plan.h"
#include "speculate/speculator.h"

namespace hunch {

// Keeps what a speculator has learned between runs. docs/speculation.md describes the two files.
class LearnedFiles {
 public:
  LearnedFiles(const Model& model, const EngineOptions& options, const std::optional<Device>& device,
               const std::optional<DevicePlan>& plan);

  // Tuning is only a head start, so any trouble with it is ignored. Trouble with the tables that the user named throws.
  void load(Speculator& speculator);
  void save(Speculator& speculator);

 private:
  std::filesystem::path tuning_file(const Speculator& speculator) const;

  Model model_;
  std::filesystem::path tuning_folder_;
  std::string setup_;  // what costs and acceptance depend on, beside the drafters
  std::filesystem::path tables_file_;
  Records tables_;  // kept, so that saving does not lose those of drafters that are off in this run
};

}  // namespace hunch
