#include "hub/convert/decoder.h"

#include "base/error.h"
#include "hub/convert/rope.h"

namespace hunch::hub {
namespace {

constexpr int64_t kMaxWidth = 1 << 20;
constexpr int64_t kMaxCount = 4096;  // of layers, of heads, and of a head's elements

}  // namespace

Sizes::Sizes(const Json& config)
    : vocabulary(vocabulary_size(config)),
      layers(config["num_hidden_layers"].integer(1, kMaxCount)),
      width(config["hidden_size"].integer(1, kMaxWidth)),
      ffn_width(config["intermediate_size"].integer(1, kMaxWidth)),
      heads(config["num_attention_heads"].integer(1, kMaxCount)),
      kv_heads(config["num_key_value_heads"].integer_or(heads, 1, heads)),
      head_size(config["head_dim"].integer_or(width / heads, 2, kMaxCount)) {
  if (heads % kv_heads != 0) {
    fail(ErrorKind::bad_file, "the model's {} heads cannot share {} key-value heads evenly", heads, kv_heads);
  }
  if (head_size == 0 || head_size % 2 != 0) {
    fail(ErrorKind::bad_file, "the model's heads have {} elements, which do not rotate in pairs", head_size);
  }
}

void plan_decoder(const Json& config, const std::string& architecture, Plan& plan) {
  for (const char* bias : {"attention_bias", "mlp_bias"}) {
    if (config[bias].flag_or(false)) fail(ErrorKind::unsupported, "the model's {} is not supported", bias);
  }
  const std::string activation = config["hidden_act"].string_or("silu");
  if (activation != "silu" && activation != "swish") {
    fail(ErrorKind::unsupported, "the activation \"{}\" is not supported (hunch converts silu)", activation);
  }
  const Sizes sizes(config);
  gguf::Metadata& metadata = plan.metadata;
  metadata.set_string("general.architecture", architecture);
  metadata.set_u32(architecture + ".vocab_size", sizes.vocabulary);
  metadata.set_u32(architecture + ".context_length", config["max_position_embeddings"].integer_or(2048, 1, INT32_MAX));
  metadata.set_u32(architecture + ".block_count", sizes.layers);
  metadata.set_u32(architecture + ".embedding_length", sizes.width);
  metadata.set_u32(architecture + ".feed_forward_length", sizes.ffn_width);
  metadata.set_u32(architecture + ".attention.head_count", sizes.heads);
  metadata.set_u32(architecture + ".attention.head_count_kv", sizes.kv_heads);
  metadata.set_u32(architecture + ".attention.key_length", sizes.head_size);
  metadata.set_u32(architecture + ".attention.value_length", sizes.head_size);
  metadata.set_f32(architecture + ".attention.layer_norm_rms_epsilon",
                   static_cast<float>(config["rms_norm_eps"].real_or(1e-6, 0, 1)));
  plan_rope(config, architecture, sizes.head_size, plan);
}

void plan_layer(const std::string& prefix, int layer, const Sizes& sizes, bool interleaves, Checkpoint& checkpoint,
                Plan& plan) {
  const auto add = [&](const char* name, const char* source, const std::vector<int64_t>& shape, int interleaved = 0) {
    plan.tensors.push_back({fmt::format("blk.{}.{}.weight", layer, name),
                            checkpoint.take(fmt::format("{}layers.{}.{}.weight", prefix, layer, source), shape),
                            interleaved});
  };
  const int64_t q_width = int64_t{sizes.heads} * sizes.head_size;
  const int64_t kv_width = int64_t{sizes.kv_heads} * sizes.head_size;
  add("attn_norm", "input_layernorm", {sizes.width});
  add("attn_q", "self_attn.q_proj", {sizes.width, q_width}, interleaves ? sizes.head_size : 0);
  add("attn_k", "self_attn.k_proj", {sizes.width, kv_width}, interleaves ? sizes.head_size : 0);
  add("attn_v", "self_attn.v_proj", {sizes.width, kv_width});
  add("attn_output", "self_attn.o_proj", {q_width, sizes.width});
  add("ffn_norm", "post_attention_layernorm", {sizes.width});
  add("ffn_gate", "mlp.gate_proj", {sizes.width, sizes.ffn_width});
  add("ffn_up", "mlp.up_proj", {sizes.width, sizes.ffn_width});
  add("ffn_down", "mlp.down_proj", {sizes.ffn_width, sizes.width});
  // Old checkpoints hold this buffer, which follows from the configuration.
  checkpoint.discard(fmt::format("{}layers.{}.self_attn.rotary_emb.inv_freq", prefix, layer));
}

}  // namespace hunch::hub
