#include "hunch/info.h"

#include <algorithm>

#include "base/system.h"
#include "hub/encoder_search.h"
#include "runtime/device_plan.h"
#include "runtime/expert_plan.h"
#include "runtime/model_parts.h"
#include "runtime/scheduler_options.h"
#include "runtime/speculator_choice.h"

namespace hunch {

std::string trouble_with(const std::filesystem::path& gguf_file) {
  try {
    const gguf::Reader file(gguf_file);
    if (open_architecture(file)->shape().is_mtp_alone) return "the file is a prediction head, which cannot run alone";
    text::Tokenizer::check_kind(file.metadata());
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

Purpose purpose_of(const std::filesystem::path& gguf_file) {
  const gguf::Reader file(gguf_file);
  return open_architecture(file)->shape().purpose();
}

bool sees_images(const std::filesystem::path& gguf_file, const Modelfile& modelfile) {
  try {
    const gguf::Reader file(gguf_file);
    const ModelShape shape = open_architecture(file)->shape();
    const auto check = [&](gguf::Reader encoder) { const Vision opened(std::move(encoder), shape.width); };
    return shape.purpose() == Purpose::generation &&
           hub::offer_encoders(gguf_file, file, modelfile, {.offline = true}, {}, check).empty();
  } catch (const Error&) {
    return false;
  }
}

ModelInfo describe(const Model& model, const EngineOptions& options) {
  const std::unique_ptr<NeuralDrafter> draft = neural_drafter_for(model, options);
  const EngineOptions fitted = with_expert_cache(model, without_log(options), *draft);
  const gguf::Reader& file = model.parts().file;
  const ModelShape shape = model.parts().architecture->shape();
  const BackendChoice choice(fitted);
  ModelInfo info{.name = std::string(file.metadata().string("general.name").value_or("")),
                 .architecture = std::string(file.metadata().string("general.architecture").value_or("")),
                 .purpose = model.purpose(),
                 .layers = shape.layers,
                 .width = shape.width,
                 .vocabulary = shape.vocabulary,
                 .trained_context = shape.context,
                 .isa = choice.setup.isa,
                 .threads = choice.setup.threads,
                 .context = context_of(model, fitted),
                 .available_memory = os::available_memory()};
  const auto plan = has_stages(fitted) ? std::nullopt : plan_device(model, *draft, without_log(fitted));
  info.sees_images = model.sees_images() && has_budget_for_images(model, fitted, plan);
  info.memory = info.sees_images ? choice.memory_with_images(model, *draft, info.context)
                                 : choice.memory_for(model, *draft, info.context);
  if (plan) {
    info.memory = plan->beside(info.memory);
    info.placement = plan->describe();
  }
  const ExpertSizes experts(model, choice);
  info.expert_bytes = experts.loaded;
  info.expert_bytes_a_token = experts.a_token;
  if (const std::optional<uint64_t> own = fitted.expert_cache_bytes)
    info.expert_cache_bytes = std::min(*own + lendable_bytes(model, fitted, *draft, 1), experts.loaded);

  for (const gguf::Format* format : gguf::all_formats()) {
    TensorTypeUse use{.type = std::string(format->name)};
    for (const gguf::Tensor& tensor : file.tensors()) {
      if (tensor.type != format->type) continue;
      ++use.tensors;
      use.bytes += tensor.bytes();
      info.parameters += tensor.rows() * tensor.width();
    }
    if (use.tensors > 0) info.types.push_back(std::move(use));
  }
  std::ranges::stable_sort(info.types, std::greater(), &TensorTypeUse::bytes);
  return info;
}

}  // namespace hunch
