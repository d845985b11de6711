#include "runtime/device_plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <climits>

#include "backends/packaged_ggml.h"
#include "base/arithmetic.h"
#include "base/expect.h"
#include "runtime/auto_device.h"
#include "runtime/expert_plan.h"
#include "runtime/model_parts.h"

namespace hunch {
namespace {

// Unless the options set a context, layers leave the device only to make room for this much. The KV cache for a model's
// whole trained context would push most of them off.
constexpr int kPlannedContext = 8192;

bool is_named(std::string_view name, std::string_view wanted) {
  return std::ranges::equal(name, wanted, [](unsigned char a, unsigned char b) { return tolower(a) == tolower(b); });
}

std::optional<Device> device_named(const std::vector<Device>& devices, std::string_view name) {
  const auto found = std::ranges::find_if(devices, [&](const Device& device) { return is_named(device.name, name); });
  return found == devices.end() ? std::nullopt : std::optional(*found);
}

planner::Machine machine_of(const BackendChoice& choice, const EngineOptions& options) {
  if (!options.device.memory && !options.checks_memory) return {UINT64_MAX, 0};
  const uint64_t free = std::min(options.device.memory.value_or(choice.device.free_bytes), UINT64_MAX / 2);
  return planner::Machine::with_usable_memory(free - choice.type->reserved_bytes(free));
}

// Unlike a ring's coordinator, a device does not hold the embedding tables: they stay in RAM.
planner::Demand device_demand(const Model& model, const NeuralDrafter& draft, const BackendChoice& choice,
                              int context) {
  planner::Demand demand = choice.demand_of(model, draft, context);
  demand.first_machine_bytes = demand.head_reads + choice.memory_for(model, draft, context).total() -
                               choice.memory_for(model, {}, context).total();
  return demand;
}

// Takes the experts of the first layers out of `demand`: of as many as asked, or else until the layers fit. Returns the
// number of those layers.
int leave_experts_in_ram(const Model& model, const BackendChoice& choice, std::optional<int> asked,
                         planner::Demand& demand, const std::function<bool()>& fits) {
  int count = 0;
  for (int layer = 0; layer < demand.layers.size() && (asked ? layer < *asked : !fits()); ++layer) {
    const Graph graph = graph_of(*model.parts().architecture, layer);
    for (const auto& [tensor, share] : graph.tensors()) {
      if (tensor.shape.size() < 3 || (asked && !is_in_first_layers(tensor, *asked))) continue;
      demand.layers[layer].weights -= choice.bytes_of(tensor);
      count = layer < demand.last_cut ? layer + 1 : static_cast<int>(demand.layers.size());
    }
  }
  return std::min(count, asked.value_or(INT_MAX));
}

// `graph` records all that the device would have to run.
std::vector<BackendChoice> devices_for(const std::function<Graph()>& graph, const EngineOptions& engine) {
  const DeviceOptions& options = engine.device;
  expect_within("`device.layers`", options.layers.value_or(0), 0, INT_MAX);
  expect_within("`device.ram_expert_layers`", options.ram_expert_layers.value_or(0), 0, INT_MAX);
  if (is_named(options.name, "cpu") || is_named(options.name, "none") || options.layers == 0) return {};
  if (is_auto(options) && !may_find_gpu()) return {};
  const DeviceSearch search = search_devices();
  std::vector<Device> left = search.devices;
  std::vector<BackendChoice> choices;
  while (const std::optional<Device> device = is_auto(options) ? best_device(left) : device_named(left, options.name)) {
    std::erase_if(left, [&](const Device& other) { return other.name == device->name; });
    BackendChoice& choice = choices.emplace_back(engine);
    choice.type = search.types.at(device->name);
    choice.device = *device;
    choice.setup.name = device->name;
    choice.setup.ram_expert_layers = options.ram_expert_layers.value_or(0);
    choice.setup.log = options.log;
  }
  log_ggml_choice(options.log, !choices.empty());
  if (!choices.empty()) {
    const BackendChoice& first = choices.front();  // GPUs all have one type of back end
    const std::string_view missing = first.type->missing_op(graph());
    if (missing.empty()) return choices;
    if (options.log)
      options.log(fmt::format("Running on the CPU, since {} has no kernels for {}", first.device.name, missing));
    return {};
  }
  if (const std::optional<Error>& error = search.error) {
    if (!is_auto(options))
      fail(error->kind(), "there is no device {}: {}{}", options.name, error->what(), ggml_faults());
    const bool is_broken = error->kind() != ErrorKind::unsupported;
    if (is_broken && options.log) options.log(fmt::format("Running on the CPU, since {}", error->what()));
  }
  if (is_auto(options)) return {};
  std::string names;
  for (const Device& other : search.devices) names += ", " + other.name;
  fail(ErrorKind::not_found, "there is no device {}; `device` takes one of auto, cpu{}{}", options.name, names,
       ggml_faults());
}

}  // namespace

bool is_auto(const DeviceOptions& options) { return is_named(options.name, "auto"); }

EngineOptions without_log(EngineOptions options) {
  options.device.log = {};
  return options;
}

std::vector<BackendChoice> devices_in_view(const Architecture& architecture, const EngineOptions& engine) {
  return devices_for([&] { return architecture.layers(0, architecture.shape().layers); }, engine);
}

std::optional<BackendChoice> choose_device(const Architecture& architecture, const EngineOptions& engine) {
  const std::vector<BackendChoice> devices = devices_in_view(architecture, engine);
  if (devices.empty()) return std::nullopt;
  if (devices.size() == 1) return devices.front();
  const BackendChoice* untried = nullptr;
  for (const BackendChoice& device : devices) {
    const std::optional<Verdict> verdict = remembered_verdict(device, architecture, engine);
    if (verdict && verdict->has_passed) return device;
    if (!verdict && untried == nullptr) untried = &device;
    if (verdict && &device != &devices.back()) log_passing_over(device.device, *verdict, engine.device);
  }
  return untried != nullptr ? *untried : devices.back();
}

void expect_device(const EngineOptions& engine) {
  devices_for([] { return Graph(); }, engine);
}

std::string describe_placement(const Device& device, std::string_view what) {
  return fmt::format("{} ({}) runs {}. Replies may differ from the CPU's, and with the drafts", device.name,
                     device.description, what);
}

MemoryNeeds DevicePlan::beside(MemoryNeeds needs) const {
  needs.working += expert_scratch;
  if (!has_own_memory()) return needs;
  needs.weights -= std::min(weights, needs.weights);
  const uint64_t drafter = std::min(cpu_drafter_cache, needs.cache);
  needs.cache = drafter + static_cast<uint64_t>(static_cast<double>(needs.cache - drafter) * (1 - cache_share));
  return needs;
}

std::string DevicePlan::describe() const {
  std::string what = layers == all_layers ? fmt::format("all {} layers", layers)
                                          : fmt::format("{} of the {} layers", layers, all_layers);
  if (const int in_ram = backend.setup.ram_expert_layers; in_ram > 0)
    what += fmt::format(", with the experts of {} in RAM", in_ram);
  return describe_placement(
      backend.device, fmt::format("{}: {} MB of weights, and a context of {}", what, weights / 1'000'000, context));
}

std::optional<DevicePlan> plan_device(const Model& model, const NeuralDrafter& drafter, const EngineOptions& options) {
  const Architecture& architecture = *model.parts().architecture;
  std::optional<BackendChoice> chosen = choose_device(architecture, options);
  if (!chosen) return std::nullopt;
  BackendChoice& choice = *chosen;
  if (is_auto(options.device) &&
      turns_down(remembered_verdict(choice, architecture, options), choice.device, options.device))
    return std::nullopt;
  const NeuralDrafter none;
  const bool runs_drafter = choice.type->missing_op(drafter.layers()).empty();
  const NeuralDrafter& draft = runs_drafter ? drafter : none;
  const int asked = context_of(model, options);
  const int context = options.context > 0 ? asked : std::min(asked, kPlannedContext);
  planner::Demand demand = device_demand(model, draft, choice, context);
  // To the planner, the CPU is a slower machine with no limit, so it gets only what the device has no room for.
  const std::array<planner::Machine, 2> machines = {{machine_of(choice, options), {UINT64_MAX, 1}}};

  const int all = static_cast<int>(demand.layers.size());
  int layers =
      options.device.layers.value_or(all) >= all ? all : std::min(options.device.layers.value_or(all), demand.last_cut);
  const auto fits = [&] { return planner::fits(demand, std::span(machines).first(1), {layers}, context); };
  const int ram_expert_layers = leave_experts_in_ram(model, choice, options.device.ram_expert_layers, demand, fits);
  if (!fits()) layers = std::min(layers, planner::balance(demand, machines, context).value_or(planner::Ends{0})[0]);
  if (layers == 0) {
    const std::string cause = fmt::format(
        "{} has no room for a part of the model: it has {} MB, and the output head, the drafters, one layer and their "
        "work need {} MB beside the cache",
        choice.device.name, options.device.memory.value_or(choice.device.free_bytes) / 1'000'000,
        (demand.first_machine_bytes + demand.working + demand.layers[0].weights) / 1'000'000);
    if (!is_auto(options.device)) fail(ErrorKind::io, "{}; set `device` to cpu", cause);
    if (options.device.log) options.device.log("Running on the CPU, since " + cause);
    return std::nullopt;
  }

  const planner::Demand::Layer own = demand.sum(0, layers), whole = demand.sum(0, all);
  const auto bytes_for = [pages = ceil_div(context, demand.page_positions)](planner::Demand::Layer part) {
    return static_cast<double>(std::max<uint64_t>(part.page * pages + part.fixed, 1));
  };
  const uint64_t drafters = choice.memory_for(model, draft, 1).weights - choice.memory_for(model, {}, 1).weights;
  choice.setup.ram_expert_layers = std::min(ram_expert_layers, layers);
  const uint64_t cache_room = planner::cache_room(demand, machines[0], 0, layers);
  MemoryNeeds on_cpu;
  if (!runs_drafter) drafter.add_memory(on_cpu, BackendChoice(options), asked);
  const uint64_t rows = options.prefill_rows > 0 ? options.prefill_rows : kGpuPrefillRows;
  const uint64_t expert_scratch = ram_expert_layers > 0 ? rows * ExpertSizes(model, choice).scratch_a_row : 0;
  return DevicePlan{.backend = choice,
                    .layers = layers,
                    .all_layers = all,
                    .weights = own.weights + demand.head_reads + drafters,
                    .cache_share = bytes_for(own) / bytes_for(whole),
                    .cache_room = cache_room,
                    .spare = cache_room - std::min(cache_room, static_cast<uint64_t>(bytes_for(own))),
                    .context = static_cast<int>(
                        std::clamp<int64_t>(planner::context_room(demand, machines[0], 0, layers), context, asked)),
                    .cpu_drafter_cache = on_cpu.cache,
                    .expert_scratch = expert_scratch};
}

}  // namespace hunch
