#include "hub/convert/drafter.h"

namespace hunch::hub {

// A drafter has its backbone's model_type, so its class tells what it is. The first EAGLE-3 checkpoints name Llama's.
const Architecture* drafter_architecture(const Json& config) {
  const std::string name = config["architectures"].at(0).string_or("");
  const auto has = [&](const char* part) { return name.find(part) != std::string::npos; };
  const std::string type = config["model_type"].string_or("");
  if (has("DFlash") || has("DSpark")) return &kDFlash;
  if (type == "gemma4_assistant" || type == "gemma4_unified_assistant") return &kGemma4Assistant;
  const bool is_eagle3 = has("Eagle3") || config["speculators_model_type"].string_or("") == "eagle3" ||
                         (config["draft_vocab_size"] && config["num_hidden_layers"].integer_or(0, 0, INT32_MAX) == 1);
  return is_eagle3 ? &kEagle3 : nullptr;
}

Json backbone_of(const Json& config) {
  const Json nested = config["transformer_layer_config"];
  return nested ? nested : config;
}

Json grouped_setting(const Json& config, std::string_view group, std::string_view key) {
  return config[group][key] ? config[group][key] : config[key];
}

void plan_taps(const std::string& architecture, const Json& listed, bool are_outputs, Plan& plan) {
  constexpr int kMostLayers = 4096;
  gguf::Value::Integers taps;
  for (size_t i = 0; i < listed.size(); ++i)
    taps.push_back(listed.at(i).integer(0, kMostLayers) + (are_outputs ? 1 : 0));
  if (!taps.empty()) plan.metadata.set_i32s(architecture + ".target_layers", std::move(taps));
}

bool DrafterMover::move_if_there(const std::string& name, const std::string& source) const {
  const bool is_there = checkpoint_.has(prefix_ + source) || checkpoint_.has(source);
  if (is_there) move(name, source);
  return is_there;
}

void DrafterMover::move(const std::string& name, const std::string& source) const {
  plan_.tensors.push_back({name, checkpoint_.take(checkpoint_.has(source) ? source : prefix_ + source)});
}

void DrafterMover::move_ends(const Json& config) const {
  move("fc.weight", "fc.weight");
  move("output_norm.weight", "norm.weight");
  if (!config["has_embed_tokens"].flag_or(true)) checkpoint_.discard(prefix_ + "embed_tokens.weight");
  move_if_there("token_embd.weight", "embed_tokens.weight");
  move_if_there("output.weight", "lm_head.weight");
  for (const char* name : {"verifier_norm.weight", "verifier_lm_head.weight"})
    checkpoint_.discard(name);  // for training

  const std::string name(gguf::kTokenIds);
  if (!checkpoint_.has(name)) return;
  const int vocabulary = vocabulary_size(backbone_of(config));
  const int64_t count = config["draft_vocab_size"].integer_or(vocabulary, 1, vocabulary);
  std::vector<float> ids = checkpoint_.take(name, {count}).read_floats(0, 1);
  for (int index = 0; index < count; ++index) ids[index] += static_cast<float>(index);  // they were offsets
  plan_.computed.push_back({name, std::move(ids), gguf::TensorType::i64});
}

}  // namespace hunch::hub
