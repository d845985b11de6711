#include <cmath>

#include "base/error.h"
#include "hub/convert/mover.h"
#include "hub/convert/rope.h"

namespace hunch::hub {
namespace {

constexpr int kGemmaPeriod = 6;

void plan_gemma(const Json& config, const std::string& architecture, Plan& plan) {
  const Json both_ways = config["use_bidirectional_attention"];
  if (both_ways.is_string() ? both_ways.string() != "vision" : both_ways.flag_or(false))
    fail(ErrorKind::unsupported, "the model's use_bidirectional_attention is not supported");
  if (config["attn_logit_softcapping"])
    fail(ErrorKind::unsupported, "the model's attn_logit_softcapping is not supported");
  const Json sliding = config["rope_parameters"]["sliding_attention"];
  if (sliding["rope_type"].string_or("default") != "default" || sliding["partial_rotary_factor"].real_or(1, 0, 1) != 1)
    fail(ErrorKind::unsupported, "a scaled or partial RoPE in sliding layers is not supported");
  plan_decoder(config, architecture, plan, "gelu_pytorch_tanh");
  plan_window_pattern(config, architecture, kGemmaPeriod, plan);
  const double base = sliding["rope_theta"].real_or(config["rope_local_base_freq"].real_or(10000, 1, 1e12), 1, 1e12);
  plan.metadata.set_f32(architecture + ".rope.freq_base_swa", static_cast<float>(base));
  if (const Json limit = config["final_logit_softcapping"])
    plan.metadata.set_f32(architecture + ".final_logit_softcapping", static_cast<float>(limit.real(0, 1e6)));
}

void move_gemma_norms(const Mover& layer, int width) {
  layer.norm("attn_norm", "input_layernorm", width);
  layer.norm("post_attention_norm", "post_attention_layernorm", width);
  layer.norm("ffn_norm", "pre_feedforward_layernorm", width);
  layer.norm("post_ffw_norm", "post_feedforward_layernorm", width);
}

void plan_gemma3(const Json& config, Plan& plan) {
  expect_whole_rotation(config);
  plan_gemma(config, "gemma3", plan);
  plan.metadata.set_f32("gemma3.attention.scale",
                        static_cast<float>(1 / std::sqrt(config["query_pre_attn_scalar"].real(1, 1e6))));
}

void move_gemma3(const Json& config, Checkpoint& checkpoint, Plan& plan) {
  const Sizes sizes(config);
  const Mover model = Mover(checkpoint, plan).with_shifted_norms();
  model.embedding(config);
  for (int index = 0; index < sizes.layers; ++index) {
    const Mover layer = model.layer(index);
    move_gemma_norms(layer, sizes.width);
    layer.attention(sizes);
    layer.head_norms(sizes.head_size);
    layer.ffn(sizes.width, sizes.ffn_width);
  }
  model.head(config);
}

// The layers of Gemma 4 differ from each other.
struct Gemma4Layers {
  explicit Gemma4Layers(const Json& config, bool is_assistant = false)
      : slides(layers_of_type(config, "sliding_attention", kGemmaPeriod)),
        sliding(config),
        full(config),
        first_reader(is_assistant ? 0
                                  : sliding.layers - static_cast<int>(config["num_kv_shared_layers"].integer_or(
                                                         0, 0, sliding.layers - 1))),
        input_width(config["hidden_size_per_layer_input"].integer_or(0, 0, 1 << 12)),
        doubles_readers(config["use_double_wide_mlp"].flag_or(false)),
        keys_are_values(config["attention_k_eq_v"].flag_or(false)) {
    if (slides.back()) fail(ErrorKind::unsupported, "the model's last layer must have full attention");
    // Later versions of transformers list the full layers' settings for each of them.
    Json listed = config["per_layer_config"]["none"];
    if (config["per_layer_config"])
      config["per_layer_config"].for_each_member([&](const std::string&, const Json& own) { listed = own; });
    const int64_t global_heads =
        keys_are_values ? config["num_global_key_value_heads"].integer_or(full.kv_heads, 1, full.heads) : full.kv_heads;
    full.head_size =
        static_cast<int>(listed["head_dim"].integer_or(config["global_head_dim"].integer(2, 1024), 2, 1024));
    full.kv_heads = static_cast<int>(listed["num_key_value_heads"].integer_or(global_heads, 1, full.heads));
  }

  const Sizes& of(int layer) const { return slides[layer] ? sliding : full; }
  int ffn_width(int layer) const { return full.ffn_width * (doubles_readers && layer >= first_reader ? 2 : 1); }

  std::vector<bool> slides;
  Sizes sliding;
  Sizes full;
  int first_reader;  // of those without a cache of their own
  int64_t input_width;
  bool doubles_readers;
  bool keys_are_values;  // in the full layers
};

void plan_gemma4_layers(const Json& config, const Gemma4Layers& layers, const std::string& architecture, Plan& plan) {
  plan_gemma(config, architecture, plan);
  plan.computed.clear();  // the rope was planned for the sliding layers' heads
  plan_rope(config, architecture, layers.full.head_size, plan);
  gguf::Metadata& metadata = plan.metadata;
  for (const char* kind : {"key", "value"}) {
    metadata.set_u32(fmt::format("{}.attention.{}_length", architecture, kind), layers.full.head_size);
    metadata.set_u32(fmt::format("{}.attention.{}_length_swa", architecture, kind), layers.sliding.head_size);
  }
  metadata.set_u32(architecture + ".rope.dimension_count_swa", layers.sliding.head_size);
  metadata.set_u32(architecture + ".attention.shared_kv_layers", layers.full.layers - layers.first_reader);
  metadata.set_u32(architecture + ".embedding_length_per_layer_input", layers.input_width);
  gguf::Value::Integers kv_heads, ffn_widths;
  for (int layer = 0; layer < layers.full.layers; ++layer) {
    kv_heads.push_back(layers.of(layer).kv_heads);
    ffn_widths.push_back(layers.ffn_width(layer));
  }
  metadata.set_i32s(architecture + ".attention.head_count_kv", kv_heads);
  metadata.set_i32s(architecture + ".feed_forward_length", ffn_widths);
}

void plan_gemma4(const Json& config, Plan& plan) { plan_gemma4_layers(config, Gemma4Layers(config), "gemma4", plan); }

void move_gemma4_attention(const Mover& layer, const Gemma4Layers& layers, int index) {
  const Sizes& sizes = layers.of(index);
  const int64_t head = sizes.head_size;
  layer.matrix("attn_q", "self_attn.q_proj", sizes.width, head * sizes.heads);
  layer.matrix("attn_output", "self_attn.o_proj", head * sizes.heads, sizes.width);
  if (index >= layers.first_reader) {
    for (const char* unused : {"k_proj", "v_proj", "k_norm"}) layer.discard(fmt::format("self_attn.{}.weight", unused));
    return layer.norm("attn_q_norm", "self_attn.q_norm", head);
  }
  layer.head_norms(sizes.head_size);
  layer.matrix("attn_k", "self_attn.k_proj", sizes.width, head * sizes.kv_heads);
  if (layers.slides[index] || !layers.keys_are_values)
    layer.matrix("attn_v", "self_attn.v_proj", sizes.width, head * sizes.kv_heads);
}

void move_gemma4_experts(const Mover& layer, int64_t width, int64_t hidden, int64_t count) {
  layer.matrix("ffn_gate_inp", "router.proj", width, count);
  layer.put("ffn_gate_inp.scale", layer.take("router.scale", {width}));
  layer.put("ffn_gate_up_exps.weight", layer.take("experts.gate_up_proj", {width, 2 * hidden, count}));
  layer.put("ffn_down_exps.weight", layer.take("experts.down_proj", {hidden, width, count}));
  layer.put("ffn_down_exps.scale", layer.take("router.per_expert_scale", {count}));
  layer.norm("pre_ffw_norm_2", "pre_feedforward_layernorm_2", width);
  layer.norm("post_ffw_norm_1", "post_feedforward_layernorm_1", width);
  layer.norm("post_ffw_norm_2", "post_feedforward_layernorm_2", width);
}

void move_gemma4_layer(const Mover& layer, const Gemma4Layers& layers, int index) {
  move_gemma_norms(layer, layers.full.width);
  move_gemma4_attention(layer, layers, index);
  layer.ffn(layers.full.width, layers.ffn_width(index));
  if (layer.has("layer_scalar")) layer.put("layer_output_scale.weight", layer.take("layer_scalar", {1}));
}

void move_gemma4(const Json& config, Checkpoint& checkpoint, Plan& plan) {
  const Gemma4Layers layers(config);
  const Sizes& sizes = layers.full;
  const int64_t inputs = layers.input_width;
  const Mover model(checkpoint, plan);
  model.embedding(config);
  if (inputs > 0) {
    model.matrix("per_layer_token_embd", "model.embed_tokens_per_layer", inputs * sizes.layers, sizes.vocabulary);
    model.matrix("per_layer_model_proj", "model.per_layer_model_projection", sizes.width, inputs * sizes.layers);
    model.norm("per_layer_proj_norm", "model.per_layer_projection_norm", inputs);
  }
  for (int index = 0; index < sizes.layers; ++index) {
    const Mover layer = model.layer(index);
    move_gemma4_layer(layer, layers, index);
    if (config["enable_moe_block"].flag_or(false))
      move_gemma4_experts(layer, sizes.width, sizes.expert_width, expert_count(config));
    if (inputs == 0) continue;
    layer.matrix("inp_gate", "per_layer_input_gate", sizes.width, inputs);
    layer.matrix("proj", "per_layer_projection", inputs, sizes.width);
    layer.norm("post_norm", "post_per_layer_input_norm", sizes.width);
  }
  model.head(config);
}

bool is_unified_assistant(const Json& config) { return config["model_type"].string() == "gemma4_unified_assistant"; }

Json assistant_settings(const Json& config) {
  const Architecture& family = is_unified_assistant(config) ? kGemma4Unified : kGemma4;
  return config["text_config"].over(Json::parse(family.defaults, "the defaults"));
}

int64_t backbone_width(const Json& config) {
  return config["backbone_hidden_size"].integer_or(is_unified_assistant(config) ? 3840 : 1536, 1, 1 << 20);
}

void plan_assistant(const Json& config, Plan& plan) {
  const Json settings = assistant_settings(config);
  const Gemma4Layers layers(settings, true);
  plan_gemma4_layers(settings, layers, "gemma4-assistant", plan);
  plan.metadata.set_u32("gemma4-assistant.embedding_length_out", backbone_width(config));
  plan.metadata.set_u32("gemma4-assistant.nextn_predict_layers", layers.full.layers);
}

// Each centroid stands for a group of tokens. Their rows are stored together, so that a guess reads only a few runs.
void move_centroid_head(const Json& config, const Source& table, const Mover& model, Plan& plan) {
  const int64_t vocabulary = table.rows(), count = config["num_centroids"].integer_or(2048, 1, vocabulary);
  if (vocabulary % count != 0)
    fail(ErrorKind::bad_file, "the drafter's {} tokens form no {} equal groups", vocabulary, count);
  std::vector<float> order = model.take("masked_embedding.token_ordering", {vocabulary}).read_floats(0, 1);
  for (const float token : order) {
    if (!(token >= 0 && token < static_cast<float>(vocabulary)))
      fail(ErrorKind::bad_file, "the drafter's token_ordering has {}, outside the vocabulary of {}", token, vocabulary);
  }
  model.matrix("centroids", "masked_embedding.centroids", table.width(), count);
  model.put("output_groups.weight", pick_rows(table, {table.width(), vocabulary / count, count},
                                              [order](int64_t row) { return static_cast<int64_t>(order[row]); }));
  plan.computed.push_back({std::string(gguf::kTokenIds), std::move(order), gguf::TensorType::i64});
  plan.metadata.set_u32("gemma4-assistant.centroids_used",
                        config["centroid_intermediate_top_k"].integer_or(32, 1, INT32_MAX));
}

void move_assistant(const Json& config, Checkpoint& checkpoint, Plan& plan) {
  const Gemma4Layers layers(assistant_settings(config), true);
  const Sizes& sizes = layers.full;
  const Mover model(checkpoint, plan);
  model.matrix("nextn.pre_projection", "pre_projection", 2 * backbone_width(config), sizes.width);
  for (int index = 0; index < sizes.layers; ++index) move_gemma4_layer(model.layer(index), layers, index);
  model.norm("output_norm", "model.norm", sizes.width);
  model.matrix("nextn.post_projection", "post_projection", sizes.width, backbone_width(config));

  // It embeds with the target's table, so its own serves only as the output matrix.
  const Source table =
      model.take(model.has(kHeadTensor) ? kHeadTensor : kEmbeddingTensor, {sizes.width, sizes.vocabulary});
  model.discard(kEmbeddingTensor);
  if (config["use_ordered_embeddings"].flag_or(false)) return move_centroid_head(config, table, model, plan);
  model.put("token_embd.weight", table);
}

}  // namespace

const Architecture kGemma4Assistant = {"", plan_assistant, move_assistant};

const Architecture kGemma3 = {"gemma3_text", plan_gemma3, move_gemma3, R"({
    "vocab_size": 262208, "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256, "rope_theta": 1e6,
    "max_position_embeddings": 131072, "query_pre_attn_scalar": 256, "sliding_window": 4096,
    "tie_word_embeddings": true})"};
const Architecture kGemma4 = {"gemma4_text", plan_gemma4, move_gemma4, R"({
    "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256, "global_head_dim": 512,
    "max_position_embeddings": 131072, "hidden_size_per_layer_input": 256, "sliding_window": 512,
    "tie_word_embeddings": true,
    "default_rope_parameters": {"rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 1e6}})"};
const Architecture kGemma4Unified = {"gemma4_unified_text", plan_gemma4, move_gemma4, R"({
    "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256, "global_head_dim": 512,
    "max_position_embeddings": 262144, "sliding_window": 1024, "tie_word_embeddings": true,
    "default_rope_parameters": {"rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 1e6}})"};

}  // namespace hunch::hub
