#include "runtime/auto_device.h"

#include <fmt/format.h>

#include <algorithm>

#include "backends/versioned_type.h"
#include "base/stopwatch.h"
#include "base/system.h"
#include "runtime/tuning_files.h"
#include "runtime/verdict_store.h"

namespace hunch {
namespace {

VerdictStore verdicts_of(const BackendChoice& choice, const Architecture& architecture, const EngineOptions& options,
                         bool is_blank) {
  const auto* versioned = dynamic_cast<const VersionedBackendType*>(choice.type);
  std::string key =
      fmt::format("{};{} {};{};{};{};", machine_key(options), choice.device.name, choice.device.description,
                  versioned != nullptr ? versioned->library_version() : "", HUNCH_VERSION, is_blank ? "blank" : "");
  const Graph layers = architecture.layers(0, architecture.shape().layers);
  for (const auto& [tensor, share] : layers.tensors()) {
    key += fmt::format("{} {} {} {};", tensor.name, gguf::type_name(tensor.type), fmt::join(tensor.shape, "x"), share);
  }
  return {options.tuning_folder, key};
}

// In the system's memory and in the device's. One that another model has filled would fail for no fault of its own.
uint64_t room_for_trial(const BackendChoice& choice, const EngineOptions& options) {
  const uint64_t free = choice.device.free_bytes;
  const uint64_t taken = choice.type->reserved_bytes(free) + choice.type->working_bytes(0);
  return std::min({free - std::min(free, taken), options.device.memory.value_or(UINT64_MAX),
                   os::available_memory().value_or(UINT64_MAX), options.memory_budget.value_or(UINT64_MAX)});
}

// With KV caches of f16, since a quantised one's rounding would hide faults, and with all weights where they run.
std::unique_ptr<Backend> open_for_trial(const BackendChoice& choice) {
  return choice.type->open({.name = choice.setup.name, .threads = choice.setup.threads, .isa = choice.setup.isa});
}

}  // namespace

std::optional<Verdict> remembered_verdict(const BackendChoice& device, const Architecture& architecture,
                                          const EngineOptions& options) {
  return verdicts_of(device, architecture, options, /*is_blank=*/false).find();
}

std::optional<Verdict> obtain_verdict(const BackendChoice& device, const Architecture& architecture,
                                      const EngineOptions& options, TrialScope scope) {
  const auto log = [&](const std::string& line) {
    if (options.device.log) options.device.log(line);
  };
  const auto run = [&](const std::function<void()>& on_start) -> std::optional<Verdict> {
    auto graphs = trial_graphs(architecture, scope.first, scope.end, room_for_trial(device, options));
    if (!graphs) return std::nullopt;
    log(fmt::format("Trying {} against the CPU, on some of the model's layers{}", device.device.name,
                    scope.is_blank ? " without their weights" : ""));
    DeviceTrial::Clock clock;
    if (scope.judges_speed) clock = [watch = Stopwatch()] { return watch.milliseconds(); };
    const DeviceTrial trial(std::move(*graphs), *open_for_trial(BackendChoice(options)), std::move(clock));
    on_start();
    Verdict verdict = trial.judge([&] { return open_for_trial(device); });
    if (verdict.has_passed) log(describe_verdict(device.device, verdict));
    return verdict;
  };
  return verdicts_of(device, architecture, options, scope.is_blank).obtain(run, options.device.log);
}

std::string describe_verdict(const Device& device, const Verdict& verdict) {
  std::string text = fmt::format("{} {}", device.name, verdict.finding);
  if (verdict.has_passed) return text;
  const auto hours = std::chrono::ceil<std::chrono::hours>(verdict.time_left).count();
  return fmt::format("{}. It is tried again after {}; to use it all the same, name it as the device", text,
                     hours > 1 ? fmt::format("{} h", hours) : fmt::format("{} min", verdict.time_left.count()));
}

void log_passing_over(const Device& device, const Verdict& verdict, const DeviceOptions& options) {
  if (options.log) options.log("Looking at the next GPU, since " + describe_verdict(device, verdict));
}

bool turns_down(const std::optional<Verdict>& verdict, const Device& device, const DeviceOptions& options) {
  if (!verdict || verdict->has_passed) return false;
  if (options.log) options.log("Running on the CPU, since " + describe_verdict(device, *verdict));
  return true;
}

}  // namespace hunch
