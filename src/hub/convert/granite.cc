#include <algorithm>

#include "base/error.h"
#include "hub/convert/mamba2.h"
#include "hub/convert/rope.h"

namespace hunch::hub {
namespace {

// Granite 4 has this type with or without Mamba2 and experts.
bool is_granite4(const Json& config) { return config["model_type"].string() == "granitemoehybrid"; }

std::vector<bool> mamba_layers(const Json& config) {
  std::vector<bool> flags(Sizes(config).layers);
  for (size_t layer = 0; is_granite4(config) && layer < flags.size(); ++layer) {
    const std::string type = config["layer_types"].at(layer).string_or("mamba");
    flags[layer] = type == "mamba" || type == "linear_attention";
    if (!flags[layer] && type != "attention" && type != "full_attention")
      fail(ErrorKind::unsupported, "the layer type {} is not supported", config["layer_types"].at(layer).excerpt());
  }
  return flags;
}

Mamba2Sizes granite_mamba(const Json& config) {
  const auto size = [&](const char* key) { return config[key].integer(1, 1024); };
  return {size("mamba_n_heads"),
          std::max<int64_t>(size("mamba_expand") * Sizes(config).width / size("mamba_n_heads"), 1),
          size("mamba_n_groups"), size("mamba_d_state"), size("mamba_d_conv")};
}

int64_t shared_width(const Json& config) { return config["shared_intermediate_size"].integer_or(0, 0, 1 << 20); }

void plan_granite(const Json& config, Plan& plan) {
  refuse_flags(config, {"attention_bias"});
  expect_whole_rotation(config);
  const std::vector<bool> is_mamba = mamba_layers(config);
  const bool is_hybrid = std::ranges::count(is_mamba, true) > 0, has_experts = expert_count(config) > 0;
  const std::string name = is_hybrid ? "granitehybrid" : has_experts ? "granitemoe" : "granite";
  plan_decoder(config, name, plan);
  gguf::Metadata& metadata = plan.metadata;
  constexpr std::pair<const char*, const char*> kMultipliers[] = {{".attention.scale", "attention_multiplier"},
                                                                  {".embedding_scale", "embedding_multiplier"},
                                                                  {".residual_scale", "residual_multiplier"},
                                                                  {".logit_scale", "logits_scaling"}};
  for (const auto& [key, setting] : kMultipliers)
    metadata.set_f32(name + key, static_cast<float>(config[setting].real_or(1, 1e-6, 1e6)));
  if (const int64_t shared = shared_width(config))
    metadata.set_u32(name + (has_experts ? ".expert_shared_feed_forward_length" : ".feed_forward_length"), shared);
  if (is_granite4(config))  // llama.cpp's switch for RoPE
    metadata.set_flag(name + ".rope.scaling.finetuned", config["position_embedding_type"].string_or("") == "rope");
  if (!is_hybrid) return;
  plan_mamba2(config, granite_mamba(config), name, plan);
  gguf::Value::Integers heads;
  for (const bool mamba : is_mamba) heads.push_back(mamba ? 0 : Sizes(config).kv_heads);
  metadata.set_i32s(name + ".attention.head_count_kv", heads);
}

// The gate and the other matrix are one.
void move_joint_ffn(const Mover& block, int64_t width, int64_t hidden, const std::string& suffix, int64_t count = 0) {
  const auto shape = [&](int64_t inputs, int64_t outputs) {
    return count > 0 ? std::vector{inputs, outputs, count} : std::vector{inputs, outputs};
  };
  block.gate_and_up(block.take("input_linear.weight", shape(width, 2 * hidden)), suffix);
  block.put("ffn_down" + suffix + ".weight", block.take("output_linear.weight", shape(hidden, width)));
}

void move_granite(const Json& config, Checkpoint& checkpoint, Plan& plan) {
  const Sizes sizes(config);
  const std::vector<bool> is_mamba = mamba_layers(config);
  const int count = expert_count(config);
  const Mover model(checkpoint, plan);
  model.embedding(config);
  for (int index = 0; index < sizes.layers; ++index) {
    const Mover layer = model.layer(index);
    layer.norm("attn_norm", "input_layernorm", sizes.width);
    if (is_mamba[index]) move_mamba2(layer.within("mamba."), granite_mamba(config), sizes.width);
    if (!is_mamba[index]) layer.attention(sizes, true);
    layer.norm("ffn_norm", "post_attention_layernorm", sizes.width);
    if (count > 0) {
      layer.matrix("ffn_gate_inp", "block_sparse_moe.router.layer", sizes.width, count);
      move_joint_ffn(layer.within("block_sparse_moe."), sizes.width, sizes.ffn_width, "_exps", count);
    }
    if (const int64_t shared = shared_width(config)) {
      move_joint_ffn(layer.within("shared_mlp."), sizes.width, shared, count > 0 ? "_shexp" : "");
    } else if (count == 0) {
      layer.ffn(sizes.width, sizes.ffn_width);
    }
  }
  model.head(config);
}

}  // namespace

const Architecture kGranite = {"granite", plan_granite, move_granite};
const Architecture kGraniteMoe = {"granitemoe", plan_granite, move_granite, R"({
    "num_experts": 8, "num_experts_per_tok": 2})"};
const Architecture kGraniteHybrid = {"granitemoehybrid", plan_granite, move_granite, R"({
    "num_experts": 8, "num_experts_per_tok": 2, "shared_intermediate_size": 1024, "mamba_n_heads": 128,
    "mamba_n_groups": 1, "mamba_d_state": 256, "mamba_d_conv": 4, "mamba_expand": 2})"};

}  // namespace hunch::hub
