#include "hub/convert/mover.h"

namespace hunch::hub {
namespace {

void plan_phi3(const Json& config, Plan& plan) {
  plan_decoder(config, "phi3", plan);
  plan.metadata.set_u32("phi3.attention.sliding_window", config["sliding_window"].integer_or(0, 0, INT32_MAX));
}

// The joint matrices stay whole.
void move_phi3(const Json& config, Checkpoint& checkpoint, Plan& plan) {
  const Sizes sizes(config);
  const int64_t head = sizes.head_size;
  const Mover model(checkpoint, plan);
  model.embedding(config);
  for (int index = 0; index < sizes.layers; ++index) {
    const Mover layer = model.layer(index);
    layer.norm("attn_norm", "input_layernorm", sizes.width);
    layer.matrix("attn_qkv", "self_attn.qkv_proj", sizes.width, (sizes.heads + 2 * sizes.kv_heads) * head);
    layer.matrix("attn_output", "self_attn.o_proj", sizes.heads * head, sizes.width);
    layer.norm("ffn_norm", "post_attention_layernorm", sizes.width);
    layer.matrix("ffn_up", "mlp.gate_up_proj", sizes.width, 2 * sizes.ffn_width);
    layer.matrix("ffn_down", "mlp.down_proj", sizes.ffn_width, sizes.width);
  }
  model.head(config);
}

}  // namespace

const Architecture kPhi3 = {"phi3", plan_phi3, move_phi3, R"({
    "max_position_embeddings": 4096, "original_max_position_embeddings": 4096, "rms_norm_eps": 1e-5})"};

}  // namespace hunch::hub
