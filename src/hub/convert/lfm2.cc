#include "base/arithmetic.h"
#include "hub/convert/rope.h"
#include "hub/convert/routed.h"

namespace hunch::hub {
namespace {

// The dense models state a width from which the FFN's follows.
Json with_ffn_width(const Json& config) {
  int64_t width = (config["block_ff_dim"] ? config["block_ff_dim"] : config["intermediate_size"]).integer(1, 1 << 20);
  if (config["block_auto_adjust_ff_dim"].flag_or(false)) {
    width = 2 * width / 3;
    if (const Json factor = config["block_ffn_dim_multiplier"]) {
      width = round_up(static_cast<int64_t>(factor.real(0, 100) * static_cast<double>(width)),
                       config["block_multiple_of"].integer(1, 1 << 20));
    }
  }
  const Json sized = overridden(config, {{"intermediate_size", width}});
  const bool is_untied = !config["tie_embedding"].flag_or(true);
  return is_untied ? Json::parse(R"({"tie_word_embeddings": false})", "config.json").over(sized) : sized;
}

std::vector<bool> convolving_layers(const Json& config) {
  if (config["layer_types"]) return layers_of_type(config, "conv", 1);
  const Json attending = config["full_attn_idxs"];
  std::vector<bool> flags(Sizes(config).layers, static_cast<bool>(attending));
  for (size_t i = 0; i < attending.size(); ++i) flags[attending.at(i).integer(0, std::ssize(flags) - 1)] = false;
  return flags;
}

void plan_lfm2(const Json& config, Plan& plan) {
  refuse_flags(config, {"conv_bias"});
  expect_whole_rotation(config);
  const std::string name = expert_count(config) > 0 ? "lfm2moe" : "lfm2";
  plan_decoder(config, name, plan);
  gguf::Metadata& metadata = plan.metadata;
  metadata.set_f32(name + ".attention.layer_norm_rms_epsilon",
                   static_cast<float>(config["norm_eps"].real_or(1e-5, 0, 1)));
  metadata.set_u32(name + ".shortconv.l_cache", config["conv_L_cache"].integer_or(3, 1, 64));
  gguf::Value::Integers heads;
  for (const bool convolves : convolving_layers(config)) heads.push_back(convolves ? 0 : Sizes(config).kv_heads);
  metadata.set_i32s(name + ".attention.head_count_kv", heads);
  if (expert_count(config) == 0) return;
  plan_router(config, name, plan);
  metadata.set_u32(name + ".leading_dense_block_count", config["num_dense_layers"].integer_or(2, 0, 4096));
}

void move_lfm2_layer(const Json& config, const Mover& layer, bool convolves) {
  const Sizes sizes(config);
  const int width = sizes.width, count = expert_count(config);
  layer.norm("attn_norm", "operator_norm", width);
  if (convolves) {
    const Mover block = layer.within("conv.", "shortconv.");
    block.matrix("in_proj", "in_proj", width, int64_t{3} * width);
    block.convolution("conv", "conv", config["conv_L_cache"].integer_or(3, 1, 64), width);
    block.matrix("out_proj", "out_proj", width, width);
  } else {
    layer.attention(sizes, false, "self_attn.", "out_proj");
    layer.norm("attn_q_norm", "self_attn.q_layernorm", sizes.head_size);
    layer.norm("attn_k_norm", "self_attn.k_layernorm", sizes.head_size);
  }
  layer.norm("ffn_norm", "ffn_norm", width);
  const Mover block = layer.within("feed_forward.");
  if (!block.has("gate.weight")) return block.ffn(width, sizes.ffn_width, "", "", kNumberedFfn);
  block.matrix("ffn_gate_inp", "gate", width, count);
  block.expert_matrices(width, sizes.expert_width, count, kNumberedFfn);
  if (config["use_expert_bias"].flag_or(true)) block.put("exp_probs_b.bias", block.take("expert_bias", {count}));
}

void move_lfm2(const Json& config, Checkpoint& checkpoint, Plan& plan) {
  const Sizes sizes(config);
  const std::vector<bool> convolves = convolving_layers(config);
  const Mover model(checkpoint, plan);
  model.embedding(config);
  for (int index = 0; index < sizes.layers; ++index) move_lfm2_layer(config, model.layer(index), convolves[index]);
  model.norm("token_embd_norm", "model.embedding_norm", sizes.width);
  model.output(config);
}

}  // namespace

const Architecture kLfm2 = {"lfm2", plan_lfm2, move_lfm2, R"({
    "max_position_embeddings": 128000, "num_key_value_heads": 8, "rope_theta": 1e6, "tie_word_embeddings": true,
    "block_auto_adjust_ff_dim": true, "block_ffn_dim_multiplier": 1, "block_multiple_of": 256})",
                            with_ffn_width};
const Architecture kLfm2Moe = {"lfm2_moe", plan_lfm2, move_lfm2, R"({
    "max_position_embeddings": 128000, "num_key_value_heads": 8, "rope_theta": 1e6, "tie_word_embeddings": true,
    "num_experts": 32, "num_experts_per_tok": 4})",
                               with_ffn_width};

}  // namespace hunch::hub
