#include "hunch/device_trial.h"

#include <fmt/format.h>

#include "runtime/auto_device.h"
#include "runtime/device_plan.h"
#include "runtime/model_parts.h"

namespace hunch {
namespace {

// It logs nothing, since the engine will say why there is none.
std::optional<BackendChoice> device_to_try(const Model& model, EngineOptions options) {
  if (!is_auto(options.device) || options.expert_cache_bytes) return std::nullopt;
  options.device.log = {};
  return choose_device(*model.parts().architecture, options);
}

}  // namespace

void try_device(const Model& model, const EngineOptions& options) {
  if (const std::optional<BackendChoice> device = device_to_try(model, options))
    obtain_verdict(*device, *model.parts().architecture, options);
}

std::string describe_trial(const Model& model, const EngineOptions& options) {
  const std::optional<BackendChoice> device = device_to_try(model, options);
  if (!device) return {};
  const std::optional<Verdict> verdict = remembered_verdict(*device, *model.parts().architecture, options);
  if (!verdict) return fmt::format("{} is used only if it passes a trial, when the model loads", device->device.name);
  return describe_verdict(device->device, *verdict);
}

}  // namespace hunch
