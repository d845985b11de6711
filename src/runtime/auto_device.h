#pragma once

#include <climits>
#include <optional>
#include <string>

#include "runtime/backend_choice.h"
#include "runtime/trial.h"

// Whether the device that "auto" has in view has earned its use for a model.
namespace hunch {

// The weights that a trial may read.
struct TrialScope {
  int first = 0;
  int end = INT_MAX;
  bool is_blank = false;  // they read as zeros, which shows a device's speed but not its results
  bool judges_speed = true;
};

// Reads no weights.
std::optional<Verdict> remembered_verdict(const BackendChoice& device, const Architecture& architecture,
                                          const EngineOptions& options);
// That, or else a new trial's. Nothing if the memory has no room for a trial.
std::optional<Verdict> obtain_verdict(const BackendChoice& device, const Architecture& architecture,
                                      const EngineOptions& options, TrialScope scope = {});

std::string describe_verdict(const Device& device, const Verdict& verdict);
// For a device that has failed, when there is another to look at.
void log_passing_over(const Device& device, const Verdict& verdict, const DeviceOptions& options);
// Whether the verdict rules the device out. If so, the log hears why.
bool turns_down(const std::optional<Verdict>& verdict, const Device& device, const DeviceOptions& options);

}  // namespace hunch
