#include "base/error.h"
#include "hub/convert/mover.h"

namespace hunch::hub {
namespace {

void plan_qwen(const Json& config, Plan& plan) {
  refuse_flags(config, {"use_sliding_window"});
  plan_decoder(config, config["model_type"].string(), plan);
}

void plan_qwen3_moe(const Json& config, Plan& plan) {
  refuse_flags(config, {"use_sliding_window"});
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

const Architecture kQwen2 = {"qwen2", plan_qwen, move_qwen};
const Architecture kQwen3 = {"qwen3", plan_qwen, move_qwen, R"({"head_dim": 128})"};
const Architecture kQwen3Moe = {"qwen3_moe", plan_qwen3_moe, move_qwen};

}  // namespace hunch::hub
