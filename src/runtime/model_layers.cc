#include "runtime/model_layers.h"

#include "base/system.h"
#include "runtime/model_hash.h"
#include "runtime/model_parts.h"

namespace hunch {
namespace {

constexpr int kTimedRows = 8;  // as in a pass that verifies a few drafts
// The weights that are timed: more than most CPUs' caches hold, but within what a stage may use beyond its share.
constexpr uint64_t kTimedBytes = 48 << 20;

}  // namespace

ModelLayers::ModelLayers(Model model, const EngineOptions& options)
    : model_((model.expect(Purpose::generation), std::move(model))),
      cpu_(options),
      budget_(options.memory_budget),
      device_budget_(options.device.memory),
      device_(choose_device(model_, options)),
      backend_(device_ ? device_->open() : cpu_.open()),
      facts_{.name = std::string(model_.parts().file.metadata().string("general.name").value_or("")),
             .hash = hash_of_header(model_.parts().file),
             .width = model_.parts().architecture->shape().carried,
             .cache_types = cpu_.setup.cache_types,
             .demand = cpu_.demand_of(model_, *neural_drafter_for(model_, options), context_of(model_, options)),
             .taps = neural_drafter_for(model_, options)->taps()},
      ms_per_byte_(measure_speed()) {
  if (!device_) facts_.demand.first_machine_bytes += cpu_.memory_for_images(model_).total();
  if (device_ && options.device.log) options.device.log(describe_placement(device_->device, "this machine's layers"));
}

double ModelLayers::measure_speed() {
  const int end = facts_.layers();
  int first = facts_.demand.last_cut;
  while (first > 1 && facts_.demand.sum(first - 1, end).weights <= kTimedBytes) --first;
  const std::unique_ptr<Stage> stage = backend_->compile(model_.parts().architecture->layers(first, end));
  return ring::time_pass(*stage, facts_.width, kTimedRows) / static_cast<double>(facts_.demand.sum(first, end).weights);
}

planner::Machine ModelLayers::machine() { return {memory(), ms_per_byte_, !device_}; }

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

uint64_t ModelLayers::hash(int layer) {
  if (const auto known = hashes_.find(layer); known != hashes_.end()) return known->second;
  return hashes_[layer] = hash_of_weights(graph_of(*model_.parts().architecture, layer), false);
}

int ModelLayers::tap_width(const Taps& taps, int end) const {
  const int width = model_.parts().architecture->tap_width(taps, end);
  expect_within("the width of the taps that stages pass on", width, 0, kMaxTaps * facts_.width);
  return width;
}

std::unique_ptr<LocalStage> ModelLayers::load(int first, int end, const Taps& taps, const Progress& progress) {
  const Architecture& architecture = *model_.parts().architecture;
  const Graph graph = architecture.layers(first, end, taps);
  std::erase_if(held_, [&](const auto& entry) { return entry.first < first || entry.first >= end; });
  for (int layer = first; layer < end; ++layer) {
    if (held_.contains(layer)) continue;
    held_.emplace(layer, backend_->compile(graph_of(architecture, layer)));
    progress(facts_.demand.sum(first, layer + 1).weights, facts_.demand.sum(first, end).weights);
  }
  return backend_->compile_local(graph);
}

}  // namespace hunch
