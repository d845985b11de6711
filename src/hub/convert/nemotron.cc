#include <map>

#include "base/error.h"
#include "hub/convert/mamba2.h"
#include "hub/convert/routed.h"

namespace hunch::hub {
namespace {

// A letter for each layer: M for Mamba2, * for attention, - for an FFN and E for a mixture.
std::string layer_pattern(const Json& config) {
  static const std::map<std::string, char> kLetters = {{"mamba", 'M'},     {"linear_attention", 'M'},
                                                       {"attention", '*'}, {"full_attention", '*'},
                                                       {"mlp", '-'},       {"moe", 'E'}};
  const Json types = config["layers_block_type"];
  std::string pattern = types ? "" : config["hybrid_override_pattern"].string();
  for (size_t layer = 0; layer < types.size(); ++layer) {
    const auto letter = kLetters.find(types.at(layer).string());
    pattern += letter == kLetters.end() ? '?' : letter->second;
  }
  if (const size_t layer = pattern.find_first_not_of("M*-E"); layer != std::string::npos)
    fail(ErrorKind::unsupported, "the type of the model's layer {} is not supported", layer);
  return pattern;
}

Json with_usual_names(const Json& config) {
  const std::string pattern = layer_pattern(config);
  const Json head = config["head_dim"] ? config["head_dim"] : config["attention_head_dim"];
  const Json named =
      overridden(config, {{"num_hidden_layers", std::ssize(pattern)}, {"head_dim", head.integer_or(128, 2, 1024)}});
  return pattern.find('E') == std::string::npos ? overridden(named, {{"num_experts", 0}}) : named;
}

Mamba2Sizes nemotron_mamba(const Json& config) {
  const auto size = [&](const char* key, const char* older) {
    return (config[older] ? config[older] : config[key]).integer(1, 1024);
  };
  return {config["mamba_num_heads"].integer(1, 1024), config["mamba_head_dim"].integer(1, 1024),
          size("n_groups", "mamba_n_groups"), config["ssm_state_size"].integer(1, 1024),
          size("conv_kernel", "mamba_d_conv")};
}

std::string nemotron_name(const Json& config) { return expert_count(config) > 0 ? "nemotron_h_moe" : "nemotron_h"; }

// llama.cpp tells a layer's kind from these two lists.
void plan_kinds(const Json& config, bool has_head, Plan& plan) {
  const Sizes sizes(config);
  gguf::Value::Integers heads, widths;
  for (const char kind : layer_pattern(config) + (has_head ? "H" : "")) {
    heads.push_back(kind == '*' || kind == 'H' ? sizes.kv_heads : 0);
    widths.push_back(kind == '-' ? sizes.ffn_width : kind == 'E' || kind == 'H' ? sizes.expert_width : 0);
  }
  plan.metadata.set_i32s(nemotron_name(config) + ".attention.head_count_kv", heads);
  plan.metadata.set_i32s(nemotron_name(config) + ".feed_forward_length", widths);
}

void plan_nemotron(const Json& config, Plan& plan) {
  if (config["mlp_hidden_act"].string_or("relu2") != "relu2" || config["mamba_hidden_act"].string_or("silu") != "silu")
    fail(ErrorKind::unsupported, "the model's mlp_hidden_act or mamba_hidden_act is not supported");
  const std::string name = nemotron_name(config);
  plan_decoder(config, name, plan);
  plan_mamba2(config, nemotron_mamba(config), name, plan);
  for (const char* key : {".attention.layer_norm_epsilon", ".attention.layer_norm_rms_epsilon"})
    plan.metadata.set_f32(name + key, static_cast<float>(config["layer_norm_epsilon"].real_or(1e-5, 0, 1)));
  if (expert_count(config) == 0) return;
  plan_router(config, name, plan);
  plan.metadata.set_u32(name + ".expert_shared_feed_forward_length",
                        config["moe_shared_expert_intermediate_size"].integer(1, 1 << 20));
  if (const Json latent = config["moe_latent_size"])
    plan.metadata.set_u32(name + ".moe_latent_size", latent.integer(1, 1 << 20));
}

void move_ungated(const Mover& block, int64_t width, int64_t hidden, const std::string& suffix = "") {
  block.matrix("ffn_up" + suffix, "up_proj", width, hidden);
  block.matrix("ffn_down" + suffix, "down_proj", hidden, width);
}

void move_nemotron_experts(const Json& config, const Mover& block) {
  const Sizes sizes(config);
  const int count = expert_count(config);
  const int64_t latent = config["moe_latent_size"].integer_or(sizes.width, 1, 1 << 20);
  block.matrix("ffn_gate_inp", "gate", sizes.width, count);
  block.put("exp_probs_b.bias", block.take("gate.e_score_correction_bias", {count}));
  block.expert_stack("up", "up_proj", {latent, sizes.expert_width}, count);
  block.expert_stack("down", "down_proj", {sizes.expert_width, latent}, count);
  move_ungated(block.within("shared_experts."), sizes.width,
               config["moe_shared_expert_intermediate_size"].integer(1, 1 << 20), "_shexp");
  if (!config["moe_latent_size"]) return;
  block.matrix("ffn_latent_down", "fc1_latent_proj", sizes.width, latent);
  block.matrix("ffn_latent_up", "fc2_latent_proj", latent, sizes.width);
}

void move_nemotron_layer(const Json& config, const Mover& layer, char kind, const std::string& norm = "attn_norm") {
  const Sizes sizes(config);
  layer.norm(norm, "norm", sizes.width);
  if (kind == 'M') move_mamba2(layer.within("mixer."), nemotron_mamba(config), sizes.width);
  if (kind == '*') layer.attention(sizes, true, "mixer.");  // in llama.cpp's order, though nothing turns
  if (kind == '-') move_ungated(layer.within("mixer."), sizes.width, sizes.ffn_width);
  if (kind == 'E') move_nemotron_experts(config, layer.within("mixer."));
}

void move_nemotron(const Json& config, Checkpoint& checkpoint, Plan& plan) {
  checkpoint.rename("backbone.", "model.");
  checkpoint.rename("model.embeddings.", "model.embed_tokens.");
  checkpoint.rename("model.norm_f.", "model.norm.");
  const Sizes sizes(config);
  const std::string pattern = layer_pattern(config);
  const Mover model(checkpoint, plan);
  model.embedding(config);
  for (int index = 0; index < sizes.layers; ++index) move_nemotron_layer(config, model.layer(index), pattern[index]);
  model.head(config);

  const Mover head = model.within("mtp.layers.", fmt::format("blk.{}.", sizes.layers));
  plan_kinds(config, head.has("0.eh_proj.weight"), plan);
  if (!head.has("0.eh_proj.weight")) return;
  count_prediction_head(config, plan);
  head.matrix("nextn.eh_proj", "0.eh_proj", 2 * sizes.width, sizes.width);
  head.norm("nextn.enorm", "0.enorm", sizes.width);
  head.norm("nextn.hnorm", "0.hnorm", sizes.width);
  move_nemotron_layer(config, head.within("0."), '*');
  move_nemotron_layer(config, head.within("1."), 'E', "post_attention_norm");
  head.norm("nextn.shared_head_norm", "1.final_layernorm", sizes.width);
}

}  // namespace

const Architecture kNemotronH = {"nemotron_h", plan_nemotron, move_nemotron, R"({
    "max_position_embeddings": 4096, "num_key_value_heads": 8, "mamba_num_heads": 128, "mamba_head_dim": 64,
    "ssm_state_size": 128, "n_groups": 8, "conv_kernel": 4, "n_routed_experts": 8, "n_shared_experts": 1,
    "num_experts_per_tok": 2})",
                                 with_usual_names};

}  // namespace hunch::hub
