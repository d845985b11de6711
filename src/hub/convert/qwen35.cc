#include "hub/convert/qwen35.h"

#include "base/error.h"
#include "hub/convert/rope.h"

namespace hunch::hub {
namespace {

struct RecurrentSizes {
  explicit RecurrentSizes(const Json& config)
      : key_heads(config["linear_num_key_heads"].integer(1, 1024)),
        heads(config["linear_num_value_heads"].integer(1, 1024)),
        head_size(config["linear_key_head_dim"].integer(1, 1024)),
        taps(config["linear_conv_kernel_dim"].integer(2, 8)) {
    if (heads % key_heads != 0 || config["linear_value_head_dim"].integer(1, 1024) != head_size)
      fail(ErrorKind::unsupported, "the model's linear attention has heads of unequal sizes, or uneven groups of them");
  }

  // Transformers keeps the value heads of one key head together, and GGUF has the key heads take turns. `first` rows
  // come before the value heads, which have `size` each.
  IndexMap in_turns(int64_t size, int64_t first = 0) const {
    return [*this, size, first](int64_t index) {
      if (index < first) return index;
      const int64_t head = (index - first) / size;
      return first + (head % key_heads * (heads / key_heads) + head / key_heads) * size + (index - first) % size;
    };
  }

  int64_t key_heads;
  int64_t heads;
  int64_t head_size;
  int64_t taps;
};

std::string qwen35_name(const Json& config) { return expert_count(config) > 0 ? "qwen35moe" : "qwen35"; }

int shared_expert_width(const Json& config) {
  return static_cast<int>(config["shared_expert_intermediate_size"].integer(1, 1 << 20));
}

void move_delta_net(const Mover& block, const RecurrentSizes& sizes, int64_t width) {
  const int64_t values = sizes.heads * sizes.head_size;
  const int64_t others = 2 * sizes.key_heads * sizes.head_size;
  const auto matrix = [&](const char* to, const char* from, int64_t rows, const IndexMap& order) {
    block.put(to, pick_rows(block.take(from, {width, rows}), {width, rows}, order));
  };
  const auto by_head = [&](const char* from) {
    return pick_columns(block.take(from, {sizes.heads}), sizes.heads, sizes.in_turns(1));
  };
  matrix("attn_qkv.weight", "in_proj_qkv.weight", others + values, sizes.in_turns(sizes.head_size, others));
  matrix("attn_gate.weight", "in_proj_z.weight", values, sizes.in_turns(sizes.head_size));
  matrix("ssm_alpha.weight", "in_proj_a.weight", sizes.heads, sizes.in_turns(1));
  matrix("ssm_beta.weight", "in_proj_b.weight", sizes.heads, sizes.in_turns(1));
  block.put("ssm_conv1d.weight", pick_rows(block.take("conv1d.weight", {sizes.taps, 1, others + values}),
                                           {sizes.taps, others + values}, sizes.in_turns(sizes.head_size, others)));
  block.put("ssm_a", decay_rates(by_head("A_log")));
  block.put("ssm_dt.bias", by_head("dt_bias"));
  block.put("ssm_norm.weight", block.take("norm.weight", {sizes.head_size}));  // the one gain that is stored whole
  block.put("ssm_out.weight",
            pick_columns(block.take("out_proj.weight", {values, width}), values, sizes.in_turns(sizes.head_size)));
}

void plan_qwen35(const Json& config, Plan& plan) { plan_qwen35_layers(config, qwen35_name(config), plan); }

void move_qwen35_layer(const Json& config, const Mover& layer, bool is_recurrent) {
  layer.norm("attn_norm", "input_layernorm", Sizes(config).width);
  move_qwen35_mixer(config, layer, is_recurrent);
  layer.norm("post_attention_norm", "post_attention_layernorm", Sizes(config).width);
  move_qwen35_ffn(config, layer);
}

void move_qwen35(const Json& config, Checkpoint& checkpoint, Plan& plan) {
  const Sizes sizes(config);
  const std::string name = qwen35_name(config);
  std::vector<bool> is_recurrent = recurrent_layers(config);
  const Mover model = Mover(checkpoint, plan).with_shifted_norms();
  model.embedding(config);
  for (int index = 0; index < sizes.layers; ++index) move_qwen35_layer(config, model.layer(index), is_recurrent[index]);
  model.head(config);

  const Mover mtp =
      model.within(model.has("model.mtp.fc.weight") ? "model.mtp." : "mtp.", fmt::format("blk.{}.", sizes.layers));
  if (mtp.has("fc.weight")) {
    move_qwen35_layer(config, mtp.within("layers.0."), false);
    mtp.matrix("nextn.eh_proj", "fc", 2 * sizes.width, sizes.width);
    mtp.norm("nextn.enorm", "pre_fc_norm_embedding", sizes.width);
    mtp.norm("nextn.hnorm", "pre_fc_norm_hidden", sizes.width);
    mtp.norm("nextn.shared_head_norm", "norm", sizes.width);
    is_recurrent.push_back(false);
    count_prediction_head(config, plan);
  }
  set_flags(name + ".attention.recurrent_layers", is_recurrent, plan);
}

}  // namespace

std::vector<bool> recurrent_layers(const Json& config) {
  return layers_of_type(config, "linear_attention",
                        static_cast<int>(config["full_attention_interval"].integer_or(4, 1, 4096)));
}

void plan_qwen35_layers(const Json& config, const std::string& name, Plan& plan) {
  plan_decoder(config, name, plan);
  const RecurrentSizes recurrent(config);
  gguf::Metadata& metadata = plan.metadata;
  metadata.set_u32(name + ".ssm.conv_kernel", recurrent.taps);
  metadata.set_u32(name + ".ssm.state_size", recurrent.head_size);
  metadata.set_u32(name + ".ssm.group_count", recurrent.key_heads);
  metadata.set_u32(name + ".ssm.time_step_rank", recurrent.heads);
  metadata.set_u32(name + ".ssm.inner_size", recurrent.heads * recurrent.head_size);
  if (expert_count(config) > 0)
    metadata.set_u32(name + ".expert_shared_feed_forward_length", shared_expert_width(config));
  // They matter only for images, but llama.cpp requires them.
  gguf::Value::Integers sections = {11, 11, 10, 0};
  for (size_t i = 0; i < sections.size(); ++i)
    sections[i] = rope_setting(config, "mrope_section").at(i).integer_or(sections[i], 0, 4096);
  metadata.set_i32s(name + ".rope.dimension_sections", sections);
  recurrent_layers(config);  // refuses unknown kinds before any download
}

void move_qwen35_mixer(const Json& config, const Mover& layer, bool is_recurrent) {
  const Sizes sizes(config);
  const int64_t head = sizes.head_size;
  if (is_recurrent) {
    move_delta_net(layer.within("linear_attn."), RecurrentSizes(config), sizes.width);
  } else {
    layer.matrix("attn_q", "self_attn.q_proj", sizes.width, 2 * head * sizes.heads);
    layer.matrix("attn_k", "self_attn.k_proj", sizes.width, head * sizes.kv_heads);
    layer.matrix("attn_v", "self_attn.v_proj", sizes.width, head * sizes.kv_heads);
    layer.matrix("attn_output", "self_attn.o_proj", head * sizes.heads, sizes.width);
    layer.head_norms(sizes.head_size);
  }
}

void move_qwen35_ffn(const Json& config, const Mover& layer) {
  const Sizes sizes(config);
  if (expert_count(config) == 0) return layer.ffn(sizes.width, sizes.ffn_width);
  layer.experts(sizes.width, sizes.expert_width, expert_count(config));
  layer.ffn(sizes.width, shared_expert_width(config), "mlp.shared_expert.", "_shexp");
  layer.matrix("ffn_gate_inp_shexp", "mlp.shared_expert_gate", sizes.width, 1);
}

const Architecture kQwen35 = {"qwen3_5_text", plan_qwen35, move_qwen35, R"({
    "num_attention_heads": 16, "num_key_value_heads": 4, "head_dim": 256, "max_position_embeddings": 32768,
    "partial_rotary_factor": 0.25})"};
const Architecture kQwen35Moe = {"qwen3_5_moe_text", plan_qwen35, move_qwen35, R"({
    "num_attention_heads": 16, "num_key_value_heads": 2, "head_dim": 256, "max_position_embeddings": 32768,
    "partial_rotary_factor": 0.25, "num_experts": 256, "num_experts_per_tok": 8})"};

}  // namespace hunch::hub
