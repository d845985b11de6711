#include "hub/convert/architecture.h"

#include <array>

#include "base/error.h"
#include "hub/convert/vocabulary.h"

namespace hunch::hub {
namespace {

// Settings that transformers obeys for every family.
void refuse_general_settings(const Json& settings) {
  if (!settings["is_causal"].flag_or(true))
    fail(ErrorKind::unsupported, "a decoder that is not causal (is_causal) is not supported");
  if (!settings["per_layer_config"]) return;
  settings["per_layer_config"].for_each_member([](const std::string&, const Json& layer) {
    layer.for_each_member([](const std::string& key, const Json&) {
      if (key != "head_dim" && key != "num_key_value_heads")  // which the tensors' shapes must bear out
        fail(ErrorKind::unsupported, "the model's per_layer_config is not supported for {}", key);
    });
  });
}

}  // namespace

const Architecture& architecture_of(const Json& config) {
  if (const Architecture* drafter = drafter_architecture(config)) return *drafter;
  static constexpr std::array kArchitectures = {
      &kDeepSeek2,   &kDeepSeek3, &kDeepSeek4,  &kGemma3,     &kGemma4,        &kGemma4Unified, &kGlm4Moe,
      &kGlm4MoeLite, &kGptOss,    &kGranite,    &kGraniteMoe, &kGraniteHybrid, &kKimiK2,        &kLfm2,
      &kLfm2Moe,     &kLlama,     &kMinistral3, &kMistral,    &kMixtral,       &kMuseGlimmer,   &kNemotronH,
      &kPhi3,        &kQwen2,     &kQwen3,      &kQwen3Moe,   &kQwen35,        &kQwen35Moe,     &kQwen4Exp,
      &kSmolLm3,     &kBert,      &kCamembert,  &kNomicBert,  &kRoberta,       &kXlmRoberta};
  const Json model_type = (config["text_config"] ? config["text_config"] : config)["model_type"];
  std::string known;
  for (const Architecture* architecture : kArchitectures) {
    if (architecture->model_type == model_type.string()) return *architecture;
    known += fmt::format("{}{}", known.empty() ? "" : ", ", architecture->model_type);
  }
  fail(ErrorKind::unsupported, "the architecture {} is not supported (hunch converts {})", model_type.excerpt(), known);
}

Json text_settings(const Json& config) {
  Json own = config.over(Json::parse(architecture_of(config).defaults, "the defaults"));
  if (is_block_drafter(config)) return own;
  Json settings = config["text_config"].over(own);
  if (!architecture_of(config).is_encoder) refuse_general_settings(settings);
  const auto adapt = architecture_of(config).adapt;
  return adapt != nullptr ? adapt(settings) : settings;
}

int vocabulary_size(const Json& config) {
  return static_cast<int>(config["vocab_size"].integer(1, Vocabulary::kMaxTokens));
}

}  // namespace hunch::hub
