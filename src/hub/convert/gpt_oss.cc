#include "base/error.h"
#include "hub/convert/mover.h"
#include "hub/convert/rope.h"

namespace hunch::hub {
namespace {

void plan_gpt_oss(const Json& config, Plan& plan) {
  if (config["swiglu_limit"].real_or(7, 0, 1e6) != 7 || config["swiglu_alpha"].real_or(1.702, 0, 1e6) != 1.702)
    fail(ErrorKind::unsupported, "the model's swiglu_limit or swiglu_alpha is not supported");
  expect_whole_rotation(config);
  plan_decoder(config, "gpt-oss", plan);
  plan_window_pattern(config, "gpt-oss", 2, plan);
}

// The published models are in MXFP4. Those in floats have each matrix transposed.
Source take_experts(const Mover& layer, const std::string& name, int64_t inputs, int64_t outputs, int64_t count) {
  constexpr int kBlock = 32;
  if (layer.has(name)) return transpose(layer.take(name, {outputs, inputs, count}));
  const Source blocks = layer.take(name + "_blocks", {kBlock / 2, inputs / kBlock, outputs, count});
  const Source scales = layer.take(name + "_scales", {inputs / kBlock, outputs, count});
  if (blocks.type != gguf::TensorType::bytes || scales.type != gguf::TensorType::bytes || inputs % kBlock != 0)
    fail(ErrorKind::bad_file, "{}: {} is not in MXFP4", blocks.path, blocks.name);
  return join_mxfp4(blocks, scales);
}

void move_gpt_oss(const Json& config, Checkpoint& checkpoint, Plan& plan) {
  const Sizes sizes(config);
  const int64_t width = sizes.width, hidden = sizes.expert_width, count = expert_count(config);
  const Mover model(checkpoint, plan);
  model.embedding(config);
  for (int index = 0; index < sizes.layers; ++index) {
    const Mover layer = model.layer(index);
    layer.norm("attn_norm", "input_layernorm", width);
    layer.attention(sizes);
    layer.put("attn_sinks.weight", layer.take("self_attn.sinks", {sizes.heads}));
    layer.norm("post_attention_norm", "post_attention_layernorm", width);
    layer.matrix("ffn_gate_inp", "mlp.router", width, count);
    // The outputs of the gate and of the other matrix take turns.
    const Source both = take_experts(layer, "mlp.experts.gate_up_proj", width, 2 * hidden, count);
    const Source biases = layer.take("mlp.experts.gate_up_proj_bias", {2 * hidden, count});
    for (const int odd : {0, 1}) {
      const IndexMap every_second = [odd](int64_t output) { return 2 * output + odd; };
      const std::string name = odd == 0 ? "ffn_gate_exps" : "ffn_up_exps";
      layer.put(name + ".weight", pick_rows(both, {width, hidden, count}, every_second));
      layer.put(name + ".bias", pick_columns(biases, hidden, every_second));
    }
    layer.put("ffn_down_exps.weight", take_experts(layer, "mlp.experts.down_proj", hidden, width, count));
    layer.put("ffn_down_exps.bias", layer.take("mlp.experts.down_proj_bias", {width, count}));
  }
  model.head(config);
}

}  // namespace

const Architecture kGptOss = {"gpt_oss", plan_gpt_oss, move_gpt_oss, R"({
    "num_attention_heads": 64, "num_key_value_heads": 8, "head_dim": 64, "max_position_embeddings": 131072,
    "sliding_window": 128, "rope_theta": 150000, "rms_norm_eps": 1e-5, "num_experts": 128, "num_experts_per_tok": 4,
    "default_rope_parameters": {"rope_type": "yarn", "factor": 32, "truncate": false,
                                "original_max_position_embeddings": 4096}})"};

}  // namespace hunch::hub
