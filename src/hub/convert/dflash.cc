// DFlash, DFlash2 and DSpark checkpoints, to llama.cpp's dialect of GGUF.

#include "base/error.h"
#include "hub/convert/drafter.h"
#include "hub/convert/mover.h"
#include "hub/convert/rope.h"

namespace hunch::hub {
namespace {

Json drafting(const Json& config, std::string_view key) { return grouped_setting(config, "dflash_config", key); }

void refuse_extras(const Json& config) {
  // Each with the value that changes nothing.
  const std::map<std::string, double> neutral = {
      {"attention_value_scale", 1}, {"backbone_rotary_base", backbone_of(config)["rope_theta"].real_or(0, 0, 1e12)}};
  for (const auto& [key, harmless] : neutral) {
    if (drafting(config, key).real_or(harmless, 0, 1e12) != harmless)
      fail(ErrorKind::unsupported, "the drafter's {} is not supported", key);
  }
  if (const Json type = config["markov_head_type"]; type.string_or("vanilla") != "vanilla")
    fail(ErrorKind::unsupported, "the Markov head {} is not supported", type.excerpt());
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
  const bool is_speculators_dflash2 = config["speculators_model_type"].string_or("") == "dflash2";
  if (!causal && !config["sliding_window_non_causal"].flag_or(is_speculators_dflash2))
    metadata.set_flag("dflash.attention.sliding_causal", true);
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
                                    std::pair("dflash.logit_scale", "output_multiplier"),
                                    std::pair("dflash.final_logit_softcapping", "final_logit_softcapping")}) {
    if (const Json scale = drafting(config, source)) metadata.set_f32(key, static_cast<float>(scale.real(0, 1e6)));
  }
  // `speculators` copies the target's table, and DFlash's own code calls the target's embedding with Gemma's factor.
  if (!drafting(config, "input_embedding_scale") && !config["transformer_layer_config"])
    metadata.set_flag("dflash.scales_as_target", true);
  for (const std::string key : {"conv_kernel_size", "conv_group_size", "selector_rank", "selector_top_k"}) {
    if (const Json size = drafting(config, key)) metadata.set_u32("dflash." + key, size.integer(1, INT32_MAX));
  }
  const Json inputs = config["aux_hidden_state_layer_ids"];
  plan_taps("dflash", inputs ? inputs : drafting(config, "target_layer_ids"), !inputs, plan);
  plan_windows(config, metadata);
}

void move_dflash2(const Json& config, const DrafterMover& mover) {
  if (drafting(config, "conv_kernel_size")) {
    for (int layer = 0; layer < Sizes(backbone_of(config)).layers; ++layer) {
      for (const auto& [to, from] : {std::pair("attn", "attention"), {"ffn", "mlp"}}) {
        const std::string name = fmt::format("blk.{}.{}_conv", layer, to);
        const std::string source = fmt::format("layers.{}.{}_conv", layer, from);
        mover.move(name + "_base", source + ".base_kernel");
        mover.move(name + "_proj.weight", source + ".kernel_projection.weight");
      }
    }
  }
  if (!drafting(config, "selector_top_k")) return;
  mover.move("selector_hidden.weight", "candidate_selector.hidden_projection.weight");
  for (const char* side : {"predecessor", "successor"}) {
    const std::string name = fmt::format("selector_{}.weight", side);
    const std::string source = fmt::format("candidate_selector.{}_codebook", side);
    if (!mover.move_if_there(name, source + ".weight")) mover.move(name, source);
  }
}

void plan_drafter_tensors(const Json& config, Checkpoint& checkpoint, Plan& plan) {
  const DrafterMover mover(checkpoint, plan);
  for (int index = 0; index < Sizes(backbone_of(config)).layers; ++index) {
    const Mover layer(checkpoint, plan, fmt::format("{}layers.{}.", mover.prefix(), index),
                      fmt::format("blk.{}.", index));
    layer.llama_layer(backbone_of(config), false);
    layer.head_norms(Sizes(backbone_of(config)).head_size);
  }
  mover.move("enc.output_norm.weight", "hidden_norm.weight");
  mover.move_ends(config);
  move_dflash2(config, mover);
  mover.move_if_there("conf_proj.weight", "confidence_head.proj.weight");
  mover.move_if_there("conf_proj.bias", "confidence_head.proj.bias");
  const bool has_markov = mover.move_if_there("markov_w1.weight", "markov_head.markov_w1.weight");
  mover.move_if_there("markov_w2.weight", "markov_head.markov_w2.weight");
  const bool is_dspark_layout =
      has_markov && !config["transformer_layer_config"] && !config["aux_hidden_state_layer_ids"];
  plan.metadata.set_flag("dflash.sample_from_anchor", config["sample_from_anchor"].flag_or(is_dspark_layout));
}

}  // namespace

const Architecture kDFlash = {"", plan_drafter_config, plan_drafter_tensors};

}  // namespace hunch::hub
