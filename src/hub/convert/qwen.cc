#include <algorithm>

#include "base/error.h"
#include "hub/convert/mover.h"
#include "hub/convert/rope.h"

namespace hunch::hub {
namespace {

void refuse_qwen_variants(const Json& config) {
  refuse_flags(config, {"use_sliding_window"});
  expect_whole_rotation(config);
  if (config["layer_types"] && std::ranges::count(layers_of_type(config, "sliding_attention", 1), true) > 0)
    fail(ErrorKind::unsupported, "sliding layers (layer_types) are not supported in this architecture");
}

void plan_qwen(const Json& config, Plan& plan) {
  refuse_qwen_variants(config);
  plan_decoder(config, config["model_type"].string(), plan);
}

void plan_qwen3_moe(const Json& config, Plan& plan) {
  refuse_qwen_variants(config);
  if (!config["norm_topk_prob"].flag_or(false))
    fail(ErrorKind::unsupported, "a mixture without norm_topk_prob is not supported");
  if (config["mlp_only_layers"].size() > 0 || config["decoder_sparse_step"].integer_or(1, 0, INT32_MAX) != 1)
    fail(ErrorKind::unsupported, "a mixture with dense layers (mlp_only_layers, decoder_sparse_step) is not supported");
  plan_decoder(config, "qwen3moe", plan);
}

void move_qwen(const Json& config, Checkpoint& checkpoint, Plan& plan) {
  const Sizes sizes(config);
  const Mover model(checkpoint, plan);
  model.embedding(config);
  for (int index = 0; index < sizes.layers; ++index) {
    model.layer(index).llama_layer(config, false);
    if (config["model_type"].string() != "qwen2") model.layer(index).head_norms(sizes.head_size);
  }
  model.head(config);
}

}  // namespace

const Architecture kQwen2 = {"qwen2", plan_qwen, move_qwen, R"({
    "max_position_embeddings": 32768})"};
const Architecture kQwen3 = {"qwen3", plan_qwen, move_qwen, R"({
    "max_position_embeddings": 32768, "head_dim": 128})"};
const Architecture kQwen3Moe = {"qwen3_moe", plan_qwen3_moe, move_qwen, R"({
    "num_key_value_heads": 4, "max_position_embeddings": 32768, "num_experts": 128, "num_experts_per_tok": 8})"};

}  // namespace hunch::hub
