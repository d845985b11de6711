// DeepSeek-V2 and V3, and the families that took over their layout: Kimi K2 and GLM's mixtures.

#include "base/error.h"
#include "hub/convert/rope.h"
#include "hub/convert/routed.h"

namespace hunch::hub {
namespace {

struct LatentSizes {
  explicit LatentSizes(const Json& config)
      : queries(config["q_lora_rank"].integer_or(0, 0, 1 << 16)),
        latent(config["kv_lora_rank"].integer(1, 960)),
        still(config["qk_nope_head_dim"].integer(1, 960)),
        turning(config["qk_rope_head_dim"].integer(2, 64)),
        values(config["v_head_dim"].integer(1, 1024)) {}

  int64_t queries;  // 0 if they are not made in two steps
  int64_t latent;
  int64_t still;
  int64_t turning;
  int64_t values;
};

// To RoPE and the cache, the model has one key head, of the channels that turn.
Json with_one_key_head(const Json& config) {
  return overridden(config, {{"num_key_value_heads", 1}, {"head_dim", LatentSizes(config).turning}});
}

void plan_dense_layers(const Json& config, const std::string& architecture, Plan& plan) {
  const Json types = config["mlp_layer_types"];
  int64_t dense = types ? 0 : config["first_k_dense_replace"].integer_or(0, 0, 4096);
  while (types.at(dense).string_or("") == "dense") ++dense;
  plan.metadata.set_u32(architecture + ".leading_dense_block_count", dense);
}

void plan_latent(const Json& config, Plan& plan) {
  refuse_flags(config, {"attention_bias"});
  expect_whole_rotation(config);
  if (!config["rope_interleave"].flag_or(true))
    fail(ErrorKind::unsupported, "a model without rope_interleave is not supported");
  plan_decoder(config, "deepseek2", plan);
  plan_router(config, "deepseek2", plan);
  plan_dense_layers(config, "deepseek2", plan);
  const LatentSizes sizes(config);
  gguf::Metadata& metadata = plan.metadata;
  metadata.set_u32("deepseek2.attention.q_lora_rank", sizes.queries);
  metadata.set_u32("deepseek2.attention.kv_lora_rank", sizes.latent);
  metadata.set_u32("deepseek2.attention.key_length", sizes.latent + sizes.turning);
  metadata.set_u32("deepseek2.attention.value_length", sizes.latent);
  metadata.set_u32("deepseek2.attention.key_length_mla", sizes.still + sizes.turning);
  metadata.set_u32("deepseek2.attention.value_length_mla", sizes.values);
}

void plan_glm(const Json& config, Plan& plan) {
  plan_decoder(config, "glm4moe", plan);
  plan_router(config, "glm4moe", plan);
  plan_dense_layers(config, "glm4moe", plan);
}

void move_latent_attention(const Json& config, const Mover& block) {
  const LatentSizes sizes(config);
  const int64_t width = Sizes(config).width, heads = Sizes(config).heads;
  const int64_t queries = heads * (sizes.still + sizes.turning), period = sizes.still + sizes.values;
  if (sizes.queries == 0) {
    block.matrix("attn_q", "q_proj", width, queries);
  } else {
    block.matrix("attn_q_a", "q_a_proj", width, sizes.queries);
    block.norm("attn_q_a_norm", "q_a_layernorm", sizes.queries);
    block.matrix("attn_q_b", "q_b_proj", sizes.queries, queries);
  }
  block.matrix("attn_kv_a_mqa", "kv_a_proj_with_mqa", width, sizes.latent + sizes.turning);
  block.norm("attn_kv_a_norm", "kv_a_layernorm", sizes.latent);
  // Each head has its keys' rows and then its values'. The former are to multiply queries, so they are transposed.
  const Source both = block.take("kv_b_proj.weight", {sizes.latent, heads * period});
  const auto of_each_head = [&](int64_t first, int64_t rows) {
    return pick_rows(both, {sizes.latent, rows, heads},
                     [=](int64_t row) { return row / rows * period + first + row % rows; });
  };
  block.put("attn_k_b.weight", transpose(of_each_head(0, sizes.still)));
  block.put("attn_v_b.weight", of_each_head(sizes.still, sizes.values));
  block.matrix("attn_output", "o_proj", heads * sizes.values, width);
  block.discard("rotary_emb.inv_freq");
}

void move_routed_layer(const Json& config, const Mover& layer) {
  const Sizes sizes(config);
  const bool is_latent = config["model_type"].string() != "glm4_moe";
  layer.norm("attn_norm", "input_layernorm", sizes.width);
  if (is_latent) {
    move_latent_attention(config, layer.within("self_attn."));
  } else {
    layer.attention(sizes);
    if (config["use_qk_norm"].flag_or(false)) layer.head_norms(sizes.head_size);
  }
  layer.norm(is_latent ? "ffn_norm" : "post_attention_norm", "post_attention_layernorm", sizes.width);
  move_routed_ffn(config, layer);
}

void move_deepseek(const Json& config, Checkpoint& checkpoint, Plan& plan) {
  const Sizes sizes(config);
  const Mover model(checkpoint, plan);
  model.embedding(config);
  for (int index = 0; index < sizes.layers; ++index) move_routed_layer(config, model.layer(index));
  model.head(config);

  const Mover head = model.layer(sizes.layers);
  if (!head.has("eh_proj.weight")) return;
  count_prediction_head(config, plan);
  move_routed_layer(config, head);
  head.matrix("nextn.eh_proj", "eh_proj", 2 * sizes.width, sizes.width);
  head.norm("nextn.enorm", "enorm", sizes.width);
  head.norm("nextn.hnorm", "hnorm", sizes.width);
  head.norm("nextn.shared_head_norm", "shared_head.norm", sizes.width);
  if (head.has("embed_tokens.weight")) head.matrix("nextn.embed_tokens", "embed_tokens", sizes.width, sizes.vocabulary);
  if (head.has("shared_head.head.weight"))
    head.matrix("nextn.shared_head_head", "shared_head.head", sizes.width, sizes.vocabulary);
}

constexpr std::string_view kDeepSeek3Defaults = R"({
    "max_position_embeddings": 4096, "q_lora_rank": 1536, "n_shared_experts": 1, "n_routed_experts": 256,
    "num_experts_per_tok": 8, "routed_scaling_factor": 2.5, "n_group": 8, "topk_group": 4, "first_k_dense_replace": 3})";

}  // namespace

const Architecture kDeepSeek2 = {"deepseek_v2", plan_latent, move_deepseek, R"({
    "q_lora_rank": 1536, "n_shared_experts": 2, "n_routed_experts": 64, "scoring_func": "softmax",
    "topk_method": "greedy", "norm_topk_prob": false})",
                                 with_one_key_head};
const Architecture kDeepSeek3 = {"deepseek_v3", plan_latent, move_deepseek, kDeepSeek3Defaults, with_one_key_head};
const Architecture kKimiK2 = {"kimi_k2", plan_latent, move_deepseek, kDeepSeek3Defaults, with_one_key_head};
const Architecture kGlm4MoeLite = {"glm4_moe_lite", plan_latent, move_deepseek, R"({
    "max_position_embeddings": 202752, "rms_norm_eps": 1e-5, "q_lora_rank": 768, "n_shared_experts": 1,
    "n_routed_experts": 64, "num_experts_per_tok": 4, "routed_scaling_factor": 1.8, "first_k_dense_replace": 1})",
                                   with_one_key_head};
const Architecture kGlm4Moe = {"glm4_moe", plan_glm, move_deepseek, R"({
    "max_position_embeddings": 131072, "rms_norm_eps": 1e-5, "num_key_value_heads": 8, "partial_rotary_factor": 0.5,
    "n_shared_experts": 1, "n_routed_experts": 128, "num_experts_per_tok": 8, "first_k_dense_replace": 1})"};

}  // namespace hunch::hub
