#pragma once

#include <filesystem>

#include "hunch/engine.h"
#include "runtime/device_plan.h"
#include "speculate/speculator.h"

namespace hunch {

// The host, its kernels and its threads, on which stored timings depend.
std::string machine_key(const EngineOptions& options);

// Keeps what a speculator has learned between runs: its measured costs and acceptance rates in the tuning folder, and
// its drafters' tables in a file that the user names. docs/speculation.md describes the two files.
class TuningFiles {
 public:
  TuningFiles(const Model& model, const EngineOptions& options, const std::optional<Device>& device,
              const std::optional<DevicePlan>& plan);

  // Tuning is only a head start, so errors in its file are ignored. Errors in the tables' file throw.
  void load(Speculator& speculator);
  void save(Speculator& speculator);
  void save_tuning(Speculator& speculator) const;
  // For a speculator that has just got another neural drafter, which has this fingerprint.
  void change_drafter(std::string fingerprint, Speculator& speculator);

 private:
  void load_tuning(Speculator& speculator) const;
  std::filesystem::path tuning_file(const Speculator& speculator) const;

  Model model_;
  std::filesystem::path tuning_folder_;
  // What costs and acceptance depend on, beside the drafters' names. Together they name the tuning file.
  std::string machine_and_model_;
  std::string drafter_;
  std::string setup_;
  std::filesystem::path tables_file_;
  Records tables_;  // as loaded, so that saving keeps the tables of drafters that are off in this run
};

}  // namespace hunch
