#include "runtime/device_plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <climits>

#include "backends/devices.h"
#include "base/arithmetic.h"
#include "base/expect.h"
#include "runtime/demand.h"
#include "runtime/model_parts.h"

namespace hunch {
namespace {

// Without -c, layers leave the device only to make room for this much. A model's own context would push most off.
constexpr int kPlannedContext = 8192;
// Beside the engine's estimate for the CPU: passes of more rows, and the graphs that are kept for reuse.
constexpr int kWorkingFactor = 4;
constexpr uint64_t kKeptGraphBytes = 384 << 20;
constexpr uint64_t kMostHeadroom = 512 << 20;  // for the driver, and the desktop

bool is_named(std::string_view name, std::string_view wanted) {
  return std::ranges::equal(name, wanted, [](unsigned char a, unsigned char b) { return tolower(a) == tolower(b); });
}

// The planner keeps a fifth of a machine's memory free, which would waste much of a large card.
ring::Machine machine_of(const Device& device, const EngineOptions& options) {
  if (!options.device.memory && !options.checks_memory) return {UINT64_MAX, 0};
  const uint64_t free = std::min(options.device.memory.value_or(device.free_bytes), UINT64_MAX / 2);
  return {(free - std::min(free / 10, kMostHeadroom)) / 4 * 5, 0};
}

// The embedding tables stay in RAM.
ring::Demand device_demand(const Model& model, const NeuralDrafter& draft, const BackendChoice& choice, int context) {
  ring::Demand demand = demand_of(model, draft, choice, context);
  demand.coordinator_holds = demand.head_reads + choice.memory_for(model, draft, context).total() -
                             choice.memory_for(model, {}, context).total();
  demand.working = kWorkingFactor * demand.working + kKeptGraphBytes;
  return demand;
}

// Returns how many of the first layers have given up their experts: as asked, or else until the layers fit.
int leave_experts_in_ram(const Model& model, const BackendChoice& choice, std::optional<int> asked,
                         ring::Demand& demand, const std::function<bool()>& fits) {
  int count = 0;
  const uint64_t working = demand.working;
  for (int layer = 0; layer < demand.layers.size() && (asked ? layer < *asked : !fits()); ++layer) {
    const Graph graph = graph_of(*model.parts().architecture, layer);
    for (const auto& [tensor, share] : graph.tensors()) {
      if (tensor.shape.size() < 3 || (asked && !is_in_first_layers(tensor, *asked))) continue;
      demand.layers[layer].weights -= choice.bytes_of(tensor);
      // For a prompt, ggml copies a stack to the device.
      demand.working = std::max(demand.working, working + choice.bytes_of(tensor));
      count = layer < demand.last_cut ? layer + 1 : static_cast<int>(demand.layers.size());
    }
  }
  return std::min(count, asked.value_or(INT_MAX));
}

}  // namespace

DeviceList list_devices() {
  try {
    return {ggml_module().devices()};
  } catch (const Error& error) {
    return {.trouble = error.what()};
  }
}

std::optional<Device> best_device(const std::vector<Device>& devices) {
  std::optional<Device> best;
  for (const Device& device : devices) {
    if (device.kind == Device::Kind::gpu && (!best || device.free_bytes > best->free_bytes)) best = device;
  }
  return best;
}

std::optional<Device> chosen_device(const DeviceOptions& options) {
  expect_within("`device.layers`", options.layers.value_or(0), 0, INT_MAX);
  expect_within("`device.ram_expert_layers`", options.ram_expert_layers.value_or(0), 0, INT_MAX);
  if (is_named(options.name, "cpu") || is_named(options.name, "none") || options.layers == 0) return std::nullopt;
  const bool is_auto = is_named(options.name, "auto");
  std::vector<Device> devices;
  try {
    devices = ggml_module().devices();
  } catch (const Error& error) {
    if (!is_auto) fail(error.kind(), "there is no device {}: {}", options.name, error.what());
    const bool is_broken = error.kind() != ErrorKind::unsupported;
    if (is_broken && options.log) options.log(fmt::format("Running on the CPU, since {}", error.what()));
  }
  if (is_auto) return best_device(devices);
  std::string names;
  for (const Device& device : devices) {
    if (is_named(device.name, options.name)) return device;
    names += ", " + device.name;
  }
  fail(ErrorKind::not_found, "there is no device {}; `device` takes one of auto, cpu{}", options.name, names);
}

std::string describe_placement(const Device& device, std::string_view what) {
  return fmt::format("{} ({}) runs {}. Replies may differ from the CPU's, and with the drafts", device.name,
                     device.description, what);
}

MemoryNeeds DevicePlan::beside(MemoryNeeds needs) const {
  if (!has_own_memory()) return needs;
  needs.weights -= std::min(weights, needs.weights);
  needs.cache = static_cast<uint64_t>(static_cast<double>(needs.cache) * (1 - cache_share));
  return needs;
}

std::string DevicePlan::describe() const {
  std::string what = layers == all_layers ? fmt::format("all {} layers", layers)
                                          : fmt::format("{} of the {} layers", layers, all_layers);
  if (ram_expert_layers > 0) what += fmt::format(", with the experts of {} in RAM", ram_expert_layers);
  return describe_placement(
      device, fmt::format("{}: {} MB of weights, and a context of {}", what, weights / 1'000'000, context));
}

std::optional<DevicePlan> plan_device(const Model& model, const NeuralDrafter& draft, const EngineOptions& options) {
  const std::optional<Device> device = chosen_device(options.device);
  if (!device) return std::nullopt;
  const BackendChoice choice(options);
  const int asked = context_of(model, options);
  const int context = options.context > 0 ? asked : std::min(asked, kPlannedContext);
  ring::Demand demand = device_demand(model, draft, choice, context);
  const std::array<ring::Machine, 2> machines = {{machine_of(*device, options), {UINT64_MAX, 1}}};

  const int all = static_cast<int>(demand.layers.size());
  int layers =
      options.device.layers.value_or(all) >= all ? all : std::min(options.device.layers.value_or(all), demand.last_cut);
  const auto fits = [&] { return ring::fits(demand, std::span(machines).first(1), {layers}, context); };
  const int ram_expert_layers = leave_experts_in_ram(model, choice, options.device.ram_expert_layers, demand, fits);
  if (!fits()) layers = std::min(layers, ring::balance(demand, machines, context).value_or(ring::Ends{0})[0]);
  if (layers == 0) {
    const std::string cause = fmt::format(
        "{} has no room for a part of the model: it has {} MB, and the output head, the drafters, one layer and their "
        "work need {} MB beside the cache",
        device->name, options.device.memory.value_or(device->free_bytes) / 1'000'000,
        (demand.coordinator_holds + demand.working + demand.layers[0].weights) / 1'000'000);
    if (!is_named(options.device.name, "auto")) fail(ErrorKind::io, "{}; set `device` to cpu", cause);
    if (options.device.log) options.device.log("Running on the CPU, since " + cause);
    return std::nullopt;
  }

  const ring::Demand::Layer own = demand.sum(0, layers), whole = demand.sum(0, all);
  const auto bytes_for = [pages = ceil_div(context, demand.page_positions)](ring::Demand::Layer part) {
    return static_cast<double>(std::max<uint64_t>(part.page * pages + part.fixed, 1));
  };
  const uint64_t room = ring::cache_room(demand, machines[0], 0, layers);
  const uint64_t pages = (room - std::min(room, 2 * own.fixed)) / std::max<uint64_t>(own.page, 1);
  const uint64_t drafters = choice.memory_for(model, draft, 1).weights - choice.memory_for(model, {}, 1).weights;
  return DevicePlan{
      .device = *device,
      .layers = layers,
      .all_layers = all,
      .ram_expert_layers = std::min(ram_expert_layers, layers),
      .weights = own.weights + demand.head_reads + drafters,
      .cache_share = bytes_for(own) / bytes_for(whole),
      .cache_room = room,
      .context = static_cast<int>(std::clamp<int64_t>(
          (static_cast<int64_t>(std::min<uint64_t>(pages, INT_MAX)) - 1) * demand.page_positions, context, asked))};
}

}  // namespace hunch
