// EAGLE-3 checkpoints of SpecForge, AngelSlim, ModelOpt and `speculators`, to llama.cpp's dialect of GGUF.

#include <algorithm>

#include "base/error.h"
#include "hub/convert/drafter.h"
#include "hub/convert/mover.h"

namespace hunch::hub {
namespace {

Json eagle_setting(const Json& config, std::string_view key) { return grouped_setting(config, "eagle_config", key); }

void refuse_eagle_variants(const Json& config) {
  const auto refuse = [](std::string_view key) {
    fail(ErrorKind::unsupported, "the drafter's {} is not supported", key);
  };
  for (const auto& [key, usual] : {std::pair("use_aux_hidden_state", true),
                                   {"use_input_layernorm_in_first_layer", true},
                                   {"use_last_layernorm", true},
                                   {"use_mtp_layernorm", false},
                                   {"eh_proj_before_attn", false}}) {
    if (eagle_setting(config, key).flag_or(usual) != usual) refuse(fmt::format("{} of {}", key, !usual));
  }
  for (const char* key : {"logit_scale", "parallel_draft_step"}) {
    if (eagle_setting(config, key).real_or(1, 0, 1e12) != 1) refuse(key);
  }
  const Json backbone = backbone_of(config);
  if (backbone["kv_lora_rank"]) refuse("latent attention (kv_lora_rank)");
  if (backbone["rope_parameters"]["sliding_attention"]) refuse("RoPE for each type of layer");
}

// At the top level, the list names the layers whose inputs are read. Within eagle_config, its writers have meant inputs
// or outputs. As in SGLang, it means outputs if it begins with 1, which is then the same as the usual input of layer 2.
void plan_eagle_taps(const Json& config, Plan& plan) {
  constexpr std::string_view kKey = "eagle_aux_hidden_state_layer_ids";
  const Json nested = config["eagle_config"][kKey];
  if (config[kKey].size() > 0) return plan_taps("eagle3", config[kKey], false, plan);
  if (nested.size() > 0) return plan_taps("eagle3", nested, nested.at(0).integer(0, INT32_MAX) == 1, plan);
  plan_taps("eagle3", config["target_layer_ids"], true, plan);
}

void plan_eagle3(const Json& config, Plan& plan) {
  refuse_eagle_variants(config);
  const Json backbone = backbone_of(config);
  plan_decoder(backbone, "eagle3", plan);
  plan_eagle_taps(config, plan);
  gguf::Metadata& metadata = plan.metadata;
  metadata.set_flag("eagle3.rope.pairs_halves", true);
  if (const Json width = config["target_hidden_size"])
    metadata.set_u32("eagle3.target_hidden_size", width.integer(1, INT32_MAX));
  for (const std::string key : {"norm_before_residual", "norm_before_fc", "norm_output"})
    metadata.set_flag("eagle3." + key, eagle_setting(config, key).flag_or(false));
  if (eagle_setting(config, "return_hidden_post_norm").flag_or(false)) metadata.set_flag("eagle3.norm_output", true);
  if (backbone["layer_types"] && std::ranges::count(layers_of_type(backbone, "sliding_attention", 1), true) > 0)
    plan_window_pattern(backbone, "eagle3", 1, plan);
}

void move_eagle_layer(const Mover& layer, const Sizes& sizes, bool is_first) {
  const int64_t head = sizes.head_size, inputs = (is_first ? 2 : 1) * int64_t{sizes.width};
  layer.norm("attn_norm", "input_layernorm", sizes.width);
  if (is_first) layer.norm("attn_norm_2", "hidden_norm", sizes.width);
  layer.matrix("attn_q", "self_attn.q_proj", inputs, head * sizes.heads);
  layer.matrix("attn_k", "self_attn.k_proj", inputs, head * sizes.kv_heads);
  layer.matrix("attn_v", "self_attn.v_proj", inputs, head * sizes.kv_heads);
  layer.matrix("attn_output", "self_attn.o_proj", head * sizes.heads, sizes.width);
  if (layer.has("self_attn.q_norm.weight")) layer.head_norms(sizes.head_size);
  layer.discard("self_attn.rotary_emb.inv_freq");
  layer.norm("ffn_norm", "post_attention_layernorm", sizes.width);
  layer.ffn(sizes.width, sizes.ffn_width);
}

void move_eagle3(const Json& config, Checkpoint& checkpoint, Plan& plan) {
  const Sizes sizes(backbone_of(config));
  const DrafterMover mover(checkpoint, plan);
  const Mover model(checkpoint, plan, mover.prefix());
  for (int index = 0; index < sizes.layers; ++index) {
    const std::string name = model.has("midlayer.hidden_norm.weight") ? "midlayer." : fmt::format("layers.{}.", index);
    move_eagle_layer(model.within(name, fmt::format("blk.{}.", index)), sizes, index == 0);
  }
  mover.move_ends(config);
  mover.move_if_there("fc.bias", "fc.bias");
  if (eagle_setting(config, "norm_before_fc").flag_or(false)) mover.move("enc.output_norm.weight", "input_norm.weight");
  if (!eagle_setting(config, "fc_norm").flag_or(false)) return;
  const auto norm = [](int tap) { return fmt::format("fc_norm.{}.weight", tap); };
  for (int tap = 0; tap == 0 || model.has(norm(tap)); ++tap) mover.move(norm(tap), norm(tap));
}

}  // namespace

const Architecture kEagle3 = {"", plan_eagle3, move_eagle3};

}  // namespace hunch::hub
