#include "runtime/hardware.h"

#include "graph/stage_chain.h"
#include "runtime/model_parts.h"

namespace hunch {

Hardware::Hardware(Model model, const EngineOptions& options, const NeuralDrafter& draft)
    : model_(std::move(model)), plan_(plan_device(model_, draft, options)) {
  const BackendChoice choice(options);
  if (!plan_) {
    cpu_ = choice.make_for(model_, draft);
    return;
  }
  choice.expect_memory(plan_->beside(choice.memory_for(model_, draft, 1)), draft);
  if (options.device.log) options.device.log(plan_->describe());
  device_ = choice.open(plan_->device, plan_->ram_expert_layers, options.device);
  if (plan_->layers < plan_->all_layers) cpu_ = choice.open_cpu();
}

LanguageModel Hardware::load(const Taps& taps) {
  const Architecture& architecture = *model_.parts().architecture;
  if (!plan_ || !cpu_) return architecture.compile(backend(), taps);
  std::vector<std::unique_ptr<Stage>> stages;
  stages.push_back(device_->compile(architecture.layers(0, plan_->layers, taps)));
  stages.push_back(cpu_->compile(architecture.layers(plan_->layers, plan_->all_layers, taps)));
  return architecture.with_head(std::make_unique<StageChain>(std::move(stages)), *device_);
}

}  // namespace hunch
