#include "hunch/device_trial.h"

#include <fmt/format.h>

#include "runtime/auto_device.h"
#include "runtime/device_plan.h"
#include "runtime/model_parts.h"

namespace hunch {
namespace {

bool has_trial(const EngineOptions& options) { return is_auto(options.device) && !options.expert_cache_bytes; }

}  // namespace

// The search logs nothing, since the engine will say why there is no device.
void try_device(const Model& model, const EngineOptions& options) {
  if (!has_trial(options)) return;
  const Architecture& architecture = *model.parts().architecture;
  for (const BackendChoice& device : devices_in_view(architecture, without_log(options))) {
    const std::optional<Verdict> verdict = obtain_verdict(device, architecture, options);
    if (!verdict || verdict->has_passed) return;  // if it has no room for a trial, the later ones have less
  }
}

std::string describe_trial(const Model& model, const EngineOptions& options) {
  if (!has_trial(options)) return {};
  const std::optional<BackendChoice> device = choose_device(*model.parts().architecture, without_log(options));
  if (!device) return {};
  const std::optional<Verdict> verdict = remembered_verdict(*device, *model.parts().architecture, options);
  if (!verdict) return fmt::format("{} is used only if it passes a trial, when the model loads", device->device.name);
  return describe_verdict(device->device, *verdict);
}

}  // namespace hunch
