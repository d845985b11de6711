#include "runtime/model_layers.h"

#include "base/system.h"
#include "runtime/auto_device.h"
#include "runtime/model_hash.h"
#include "runtime/model_parts.h"

namespace hunch {
namespace {

constexpr int kTimedRows = 8;  // as in a pass that verifies a few drafts
// The weights that are timed: more than most CPUs' caches hold, but within what a stage may use beyond its share.
constexpr uint64_t kTimedBytes = 48 << 20;

const Architecture& generating_architecture(const Model& model) {
  model.expect(Purpose::generation);
  return *model.parts().architecture;
}

std::optional<BackendChoice> earned_device(const Architecture& architecture, const Architecture& timed,
                                           const EngineOptions& options) {
  const std::vector<BackendChoice> devices = devices_in_view(architecture, options);
  const bool is_blank = &timed != &architecture;
  for (const BackendChoice& device : devices) {
    if (!is_auto(options.device)) return device;
    std::optional<Verdict> verdict = is_blank ? remembered_verdict(device, architecture, options) : std::nullopt;
    if (!verdict) verdict = obtain_verdict(device, timed, options, {.is_blank = is_blank});
    if (!verdict || verdict->has_passed) return device;
    if (&device == &devices.back()) {
      turns_down(verdict, device.device, options.device);
    } else {
      log_passing_over(device.device, *verdict, options.device);
    }
  }
  return std::nullopt;
}

}  // namespace

ModelLayers::File::File(Model opened, const std::filesystem::path& hashes_folder)
    : model(std::move(opened)), hashes(model, hashes_folder), pieces(model.parts().file, hashes) {}

ModelLayers::ModelLayers(const Architecture& architecture, const Architecture& timed, const EngineOptions& options)
    : architecture_(architecture),
      timed_(timed),
      cpu_(options),
      budget_(options.memory_budget),
      device_budget_(options.device.memory),
      device_(earned_device(architecture, timed, options)),
      backend_(device_ ? device_->open() : cpu_.open()),
      facts_{.hash = 0,
             .width = architecture.shape().carried,
             .cache_types = cpu_.setup.cache_types,
             .demand = cpu_.demand_of(architecture)},
      ms_per_byte_(measure_speed()) {
  if (device_ && options.device.log) options.device.log(describe_placement(device_->device, "this machine's layers"));
  if (device_ && is_auto(options.device) && &timed != &architecture) options_for_trial_ = options;
}

ModelLayers::ModelLayers(const Model& model, const EngineOptions& options)
    : ModelLayers(generating_architecture(model), generating_architecture(model), options) {
  file_ = std::make_unique<File>(model, options.hashes_folder);
  const std::unique_ptr<NeuralDrafter> drafter = neural_drafter_for(model, options);
  facts_.name = model.parts().file.metadata().string("general.name").value_or("");
  facts_.hash = hash_of_header(model.parts().file);
  facts_.demand = cpu_.demand_of(model, *drafter, context_of(model, options));
  facts_.taps = drafter->taps();
  if (!device_) facts_.demand.first_machine_bytes += cpu_.memory_for_images(model).total();
}

// Before the first layers load, so that no stage is left on a device that fails. They may be too few to show
// its speed, which the trial without weights has judged.
void ModelLayers::try_device_on(int first, int end) {
  if (!options_for_trial_ || !device_) return;
  const EngineOptions options = *options_for_trial_;
  const std::optional<Verdict> verdict =
      obtain_verdict(*device_, architecture_, options, {.first = first, .end = end, .judges_speed = false});
  options_for_trial_.reset();
  if (!turns_down(verdict, device_->device, options.device)) return;
  device_.reset();
  backend_ = cpu_.open();
  ms_per_byte_ = 0;
  if (ring::least_bytes(facts_.demand.sum(first, end)) > memory())
    fail(ErrorKind::io, "its device has failed a trial, and without that it has no room for the planned layers");
}

// A header from the network can claim layers and caches of any size, so only those that fit in memory are timed.
double ModelLayers::measure_speed() {
  const planner::Demand& demand = facts_.demand;
  int first = demand.last_cut, end = facts_.layers();
  const auto fits = [&, room = memory()](int from) { return ring::least_bytes(demand.sum(from, end)) <= room; };
  while (first > 1 && demand.sum(first - 1, end).weights <= kTimedBytes && fits(first - 1)) --first;
  if (first > 1 && !fits(first)) end = first--;
  if (!fits(first)) return 0;  // no plan will use this machine for now
  const std::unique_ptr<Stage> stage = backend_->compile(timed_.layers(first, end));
  return ring::time_pass(*stage, facts_.width, kTimedRows) / static_cast<double>(demand.sum(first, end).weights);
}

planner::Machine ModelLayers::machine() {
  if (ms_per_byte_ == 0) ms_per_byte_ = measure_speed();
  return {memory(), ms_per_byte_, !device_};
}

uint64_t ModelLayers::memory() const {
  if (device_ && device_budget_) return *device_budget_;
  if (!device_ && budget_) return *budget_;
  const std::optional<uint64_t> available = device_ ? device_->device.free_bytes : os::available_memory();
  if (!available || !cpu_.checks_memory) return UINT64_MAX;
  if (device_) return *available;  // as it was before anything was loaded
  uint64_t memory = *available;
  for (const auto& [layer, stage] : held_) memory += facts_.demand.layers[layer].weights;
  return memory;
}

uint64_t ModelLayers::hash(int layer) { return hash_of_weights(graph_of(architecture_, layer), false, file_->hashes); }

void ModelLayers::save_hashes() {
  if (file_) file_->hashes.save();
}

int ModelLayers::tap_width(const Taps& taps, int end) const {
  const int width = architecture_.tap_width(taps, end);
  expect_within("the width of the taps that stages pass on", width, 0, kMaxTaps * facts_.width);
  return width;
}

std::unique_ptr<LocalStage> ModelLayers::load(int first, int end, const Taps& taps, const Progress& progress) {
  const Graph graph = architecture_.layers(first, end, taps);
  try_device_on(first, end);
  std::erase_if(held_, [&](const auto& entry) { return entry.first < first || entry.first >= end; });
  for (int layer = first; layer < end; ++layer) {
    if (held_.contains(layer)) continue;
    held_.emplace(layer, backend_->compile(graph_of(architecture_, layer)));
    progress(facts_.demand.sum(first, layer + 1).weights, facts_.demand.sum(first, end).weights);
  }
  return backend_->compile_local(graph);
}

}  // namespace hunch
