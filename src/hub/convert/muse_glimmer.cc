#include "base/error.h"
#include "hub/convert/mover.h"
#include "hub/convert/rope.h"

namespace hunch::hub {
namespace {

void plan_muse_glimmer(const Json& config, Plan& plan) {
  refuse_flags(config, {"attention_bias"});
  expect_whole_rotation(config);
  plan_decoder(config, "muse-glimmer", plan);
  // Unless they are listed, the full layers are every fourth from the last.
  std::vector<bool> slides = layers_of_type(config, "sliding_attention", 4);
  for (size_t layer = 0; layer < slides.size(); ++layer) {
    const bool usually_slides = (slides.size() - 1 - layer) % 4 != 0;
    if (!config["layer_types"]) slides[layer] = usually_slides;
    if (slides[layer] != (config["layer_rope_theta"].at(layer).real_or(usually_slides ? 1 : 0, 0, 1e12) != 0))
      fail(ErrorKind::unsupported, "the model's layer_rope_theta must rotate just the sliding layers");
  }
  set_flags("muse-glimmer.attention.sliding_window_pattern", slides, plan);
  gguf::Metadata& metadata = plan.metadata;
  metadata.set_u32("muse-glimmer.attention.sliding_window", config["sliding_window"].integer(1, INT32_MAX));
  metadata.set_f32("muse-glimmer.final_logit_softcapping",
                   static_cast<float>(config["final_logit_softcapping"].real_or(0, 0, 1e6)));
  metadata.set_f32("muse-glimmer.logit_scale", static_cast<float>(config["output_multiplier"].real(1e-6, 1e6)));
  metadata.set_f32("muse-glimmer.post_norm_epsilon", static_cast<float>(config["post_norm_eps"].real(0, 1)));
}

void move_muse_glimmer(const Json& config, Checkpoint& checkpoint, Plan& plan) {
  const Sizes sizes(config);
  const auto query_scale = static_cast<float>(config["qk_scale_factor"].real(0, 1e6));
  const Mover model(checkpoint, plan);
  model.embedding(config);
  for (int index = 0; index < sizes.layers; ++index) {
    const Mover layer = model.layer(index).with_shifted_norms();
    layer.norm("attn_norm", "input_layernorm", sizes.width);
    layer.attention(sizes, true);
    layer.matrix("attn_gate", "self_attn.gate_proj", sizes.width, int64_t{sizes.heads} * sizes.head_size);
    // The heads' norms have no gains, so GGUF puts the queries' scale there.
    plan.computed.push_back(
        {fmt::format("blk.{}.attn_q_norm.weight", index), std::vector(sizes.head_size, query_scale)});
    plan.computed.push_back({fmt::format("blk.{}.attn_k_norm.weight", index), std::vector(sizes.head_size, 1.0f)});
    layer.norm("post_attention_norm", "post_attention_layernorm", sizes.width);
    layer.norm("ffn_norm", "pre_feedforward_layernorm", sizes.width);
    layer.ffn(sizes.width, sizes.ffn_width);
    layer.norm("post_ffw_norm", "post_feedforward_layernorm", sizes.width);
  }
  model.head(config);
}

}  // namespace

const Architecture kMuseGlimmer = {"muse_glimmer_text", plan_muse_glimmer, move_muse_glimmer, R"({
    "max_position_embeddings": 131072, "num_key_value_heads": 2, "head_dim": 128, "rms_norm_eps": 1e-5,
    "sliding_window": 2048, "final_logit_softcapping": 20, "qk_scale_factor": 3.87, "post_norm_eps": 1e-8,
    "output_multiplier": 0.19611613513818404})"};

}  // namespace hunch::hub
