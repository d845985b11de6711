#include "runtime/placement.h"

#include <fmt/format.h>

#include "backends/hosting_backend.h"
#include "distributed/grpc/network.h"
#include "distributed/ring/wire_limits.h"
#include "graph/stage_chain.h"
#include "hunch/device_trial.h"
#include "runtime/expert_plan.h"
#include "runtime/model_parts.h"

namespace hunch {

FittedOptions::FittedOptions(const Model& model, const EngineOptions& asked, const NeuralDrafter& draft) {
  try_device(model, asked);  // first, since what a mixture needs of the memory depends on it
  options = with_expert_cache(model, asked, draft);
}

ModelPlacement::ModelPlacement(Model model, const FittedOptions& fitted, const NeuralDrafter& draft, Scope scope)
    : model_(std::move(model)), log_(fitted.options.device.log), cpu_choice_(fitted.options) {
  const EngineOptions& options = fitted.options;
  if (scope == Scope::with_stages && has_stages(options)) {
    stages_ = options.stages;
    ring_layers_ = std::make_unique<ModelLayers>(model_, options);
    network_ = ring::make_grpc_network(ring::max_transported_bytes(ring_layers_->facts().width));
    max_context_ = context_of(model_, options);
    return;
  }
  plan_ = plan_device(model_, draft, options);
  const BackendChoice& cpu = cpu_choice_;
  if (!plan_) {
    cpu_ = cpu.make_for(model_, draft);
    if (!options.expert_cache_bytes) return;
    cpu_->lend_memory(lendable_bytes(model_, options, draft, context_of(model_, options)));
    const bool fits = !options.memory_budget || lendable_bytes(model_, options, draft, 1) > 0;
    if (options.device.log && fits) options.device.log(describe_expert_cache(model_, options, draft));
    return;
  }
  cpu.expect_memory(plan_->beside(cpu.memory_for(model_, draft, 1)), draft);
  if (options.device.log) options.device.log(plan_->describe());
  device_ = plan_->backend.open();
}

const BackendChoice* ModelPlacement::device_choice() const {
  if (ring_layers_) return ring_layers_->device();
  return plan_ ? &plan_->backend : nullptr;
}

std::optional<Device> ModelPlacement::device() const {
  const BackendChoice* choice = device_choice();
  return choice != nullptr ? std::optional(choice->device) : std::nullopt;
}

Backend& ModelPlacement::backend() { return ring_layers_ ? ring_layers_->backend() : device_ ? *device_ : *cpu_; }

Backend& ModelPlacement::backend_for(const NeuralDrafter& draft) {
  const BackendChoice* choice = device_choice();
  if (choice == nullptr) return backend();
  const std::string_view missing = choice->type->missing_op(draft.layers());
  if (missing.empty()) return backend();
  if (log_)
    log_(fmt::format("The drafter runs on the CPU, since {} has no kernels for {}", choice->device.name, missing));
  return cpu_backend();
}

Backend& ModelPlacement::cpu_backend() {
  if (!device()) return backend();
  auto* hosting = dynamic_cast<HostingBackend*>(device_.get());
  if (Backend* host = hosting != nullptr ? hosting->host() : nullptr) return *host;
  if (!cpu_beside_device_) cpu_beside_device_ = cpu_choice_.open();
  return *cpu_beside_device_;
}

LanguageModel ModelPlacement::load(const Taps& taps) {
  const Architecture& architecture = *model_.parts().architecture;
  if (ring_layers_) {
    std::unique_ptr<ring::Ring> ring = ring::form_ring(*ring_layers_, *network_, stages_, max_context_);
    max_context_ = ring->context();
    ring_ = ring.get();
    return architecture.with_head(std::move(ring), backend());
  }
  if (!plan_ || plan_->layers == plan_->all_layers) return architecture.compile(backend(), taps);
  std::vector<std::unique_ptr<Stage>> stages;
  stages.push_back(device_->compile(architecture.layers(0, plan_->layers, taps)));
  stages.push_back(cpu_backend().compile(architecture.layers(plan_->layers, plan_->all_layers, taps)));
  return architecture.with_head(std::make_unique<StageChain>(std::move(stages)), *device_);
}

std::unique_ptr<Stage> ModelPlacement::change_taps(const Taps& taps) {
  if (ring_ == nullptr) return load(taps).layers;
  ring_layers_->set_taps(taps);
  ring_->form_again();
  return nullptr;
}

}  // namespace hunch
