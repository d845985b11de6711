// DFlash and DSpark checkpoints, to llama.cpp's dialect of GGUF.

#include "base/error.h"
#include "hub/convert/mover.h"
#include "hub/convert/rope.h"

namespace hunch::hub {
namespace {

constexpr int kMostLayers = 4096;

// The `speculators` library nests the backbone's configuration.
Json backbone_of(const Json& config) {
  const Json nested = config["transformer_layer_config"];
  return nested ? nested : config;
}

// Newer configurations gather the drafter's own keys.
Json drafting(const Json& config, std::string_view key) {
  const Json nested = config["dflash_config"][key];
  return nested ? nested : config[key];
}

void refuse_extras(const Json& config) {
  // Each with the value that changes nothing.
  const std::map<std::string, double> neutral = {
      {"attention_value_scale", 1},
      {"final_logit_softcapping", 0},
      {"conv_kernel_size", 0},
      {"backbone_rotary_base", backbone_of(config)["rope_theta"].real_or(0, 0, 1e12)}};
  for (const auto& [key, harmless] : neutral) {
    if (drafting(config, key).real_or(harmless, 0, 1e12) != harmless)
      fail(ErrorKind::unsupported, "the drafter's {} is not supported", key);
  }
  if (const Json type = config["markov_head_type"]; type.string_or("vanilla") != "vanilla")
    fail(ErrorKind::unsupported, "the Markov head {} is not supported", type.excerpt());
}

// llama.cpp stores the number of the layer after each tap, as `speculators` does.
void plan_taps(const Json& config, gguf::Metadata& metadata) {
  const Json inputs = config["aux_hidden_state_layer_ids"];
  const Json listed = inputs ? inputs : drafting(config, "target_layer_ids");
  gguf::Value::Integers taps;
  for (size_t i = 0; i < listed.size(); ++i) taps.push_back(listed.at(i).integer(0, kMostLayers) + (inputs ? 0 : 1));
  if (!taps.empty()) metadata.set_i32s("dflash.target_layers", std::move(taps));
}

void plan_windows(const Json& config, gguf::Metadata& metadata) {
  const Json backbone = backbone_of(config);
  const Json causal = config["is_causal"] ? config["is_causal"] : drafting(config, "causal");
  if (causal) metadata.set_flag("dflash.attention.causal", causal.flag_or(false));
  const bool all_slide = drafting(config, "use_swa").flag_or(false) ||
                         (backbone["use_sliding_window"].flag_or(false) && !backbone["layer_types"]);
  const Json window =
      drafting(config, "swa_window_size") ? drafting(config, "swa_window_size") : backbone["sliding_window"];
  if (!window || !(all_slide || backbone["use_sliding_window"].flag_or(true))) return;
  gguf::Value::Integers slides;
  for (int layer = 0; layer < Sizes(backbone).layers; ++layer)
    slides.push_back(all_slide || backbone["layer_types"].at(layer).string_or("") == "sliding_attention" ? 1 : 0);
  metadata.set_u32("dflash.attention.sliding_window", window.integer(1, INT32_MAX));
  metadata.set("dflash.attention.sliding_window_pattern", {gguf::ValueType::boolean, true, std::move(slides)});
  if (!causal) metadata.set_flag("dflash.attention.sliding_causal", true);
}

void plan_drafter_config(const Json& config, Plan& plan) {
  refuse_extras(config);
  refuse_flags(backbone_of(config), {"attention_bias"});
  expect_whole_rotation(backbone_of(config));
  plan_decoder(backbone_of(config), "dflash", plan);
  gguf::Metadata& metadata = plan.metadata;
  metadata.set_u32("dflash.block_size", drafting(config, "block_size").integer_or(16, 1, INT32_MAX));
  metadata.set_u32("tokenizer.ggml.mask_token_id", drafting(config, "mask_token_id").integer(0, INT32_MAX));
  if (!config["rope_is_neox_style"].flag_or(true)) metadata.set_flag("dflash.rope.pairs_halves", false);
  for (const auto& [key, source] : {std::pair("dflash.embedding_scale", "input_embedding_scale"),
                                    std::pair("dflash.logit_scale", "output_multiplier")}) {
    if (const Json scale = drafting(config, source)) metadata.set_f32(key, static_cast<float>(scale.real(0, 1e6)));
  }
  plan_taps(config, metadata);
  plan_windows(config, metadata);
}

void plan_drafter_tensors(const Json& config, Checkpoint& checkpoint, Plan& plan) {
  const Sizes sizes(backbone_of(config));
  const std::string prefix = checkpoint.has("model.fc.weight") ? "model." : "";
  // The engine checks the shapes that the configuration does not give.
  const auto add = [&](const std::string& name, const std::string& source) {
    for (const std::string& spelling : {prefix + source, source}) {
      if (checkpoint.has(spelling)) plan.tensors.push_back({name, checkpoint.take(spelling)});
    }
  };
  for (int layer = 0; layer < sizes.layers; ++layer) {
    Mover(checkpoint, plan, fmt::format("{}layers.{}.", prefix, layer), fmt::format("blk.{}.", layer))
        .llama_layer(backbone_of(config), false);
    for (const char kind : {'q', 'k'}) {
      add(fmt::format("blk.{}.attn_{}_norm.weight", layer, kind),
          fmt::format("layers.{}.self_attn.{}_norm.weight", layer, kind));
    }
  }
  add("fc.weight", "fc.weight");
  add("enc.output_norm.weight", "hidden_norm.weight");
  add("output_norm.weight", "norm.weight");
  if (!config["has_embed_tokens"].flag_or(true)) checkpoint.discard(prefix + "embed_tokens.weight");
  add("token_embd.weight", "embed_tokens.weight");
  add("output.weight", "lm_head.weight");
  add("conf_proj.weight", "confidence_head.proj.weight");
  add("conf_proj.bias", "confidence_head.proj.bias");
  const size_t without_markov = plan.tensors.size();
  add("markov_w1.weight", "markov_head.markov_w1.weight");
  add("markov_w2.weight", "markov_head.markov_w2.weight");
  const bool is_dspark_layout = plan.tensors.size() > without_markov && !config["transformer_layer_config"] &&
                                !config["aux_hidden_state_layer_ids"];
  plan.metadata.set_flag("dflash.sample_from_anchor", config["sample_from_anchor"].flag_or(is_dspark_layout));

  if (const std::string name(gguf::kTokenIds); checkpoint.has(name)) {
    const int64_t count = config["draft_vocab_size"].integer(1, sizes.vocabulary);
    std::vector<float> ids = checkpoint.take(name, {count}).read_floats(0, 1);
    for (int index = 0; index < count; ++index) ids[index] += static_cast<float>(index);  // they were offsets
    plan.computed.push_back({name, std::move(ids), gguf::TensorType::i64});
  }
}

}  // namespace

bool is_block_drafter(const Json& config) {
  const std::string name = config["architectures"].at(0).string_or("");
  return name.find("DFlash") != std::string::npos || name.find("DSpark") != std::string::npos;
}

const Architecture kDFlash = {"", plan_drafter_config, plan_drafter_tensors};

}  // namespace hunch::hub
