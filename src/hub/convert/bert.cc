#include <algorithm>

#include "base/error.h"
#include "hub/convert/mover.h"
#include "hub/convert/rope.h"

namespace hunch::hub {
namespace {

constexpr int64_t kMaxPositions = 1 << 24;

int token_type_count(const Json& config) { return static_cast<int>(config["type_vocab_size"].integer_or(2, 1, 1024)); }

int64_t position_count(const Json& config) { return config["max_position_embeddings"].integer(1, kMaxPositions); }

// RoBERTa counts positions from after its padding token's id.
int64_t first_position(const Json& config) {
  if (config["model_type"].string() == "bert") return 0;
  return config["pad_token_id"].integer_or(1, 0, position_count(config) - 2) + 1;
}

void expect_setting(const Json& config, std::string_view key, std::initializer_list<std::string_view> known) {
  if (config[key] && std::ranges::count(known, config[key].string()) == 0) {
    fail(ErrorKind::unsupported, "the model's {}, {}, is not supported (hunch converts {})", key, config[key].excerpt(),
         *known.begin());
  }
}

void plan_encoder(const Json& config, const std::string& architecture, int64_t context, Plan& plan) {
  refuse_flags(config, {"is_decoder", "add_cross_attention"});
  const Sizes sizes(config);
  if (int64_t{sizes.heads} * sizes.head_size != sizes.width)
    fail(ErrorKind::unsupported, "the model's {} heads do not make up its width of {}", sizes.heads, sizes.width);
  gguf::Metadata& metadata = plan.metadata;
  metadata.set_string("general.architecture", architecture);
  metadata.set_u32(architecture + ".context_length", context);
  metadata.set_u32(architecture + ".block_count", sizes.layers);
  metadata.set_u32(architecture + ".embedding_length", sizes.width);
  metadata.set_u32(architecture + ".feed_forward_length", sizes.ffn_width);
  metadata.set_u32(architecture + ".attention.head_count", sizes.heads);
  metadata.set_f32(architecture + ".attention.layer_norm_epsilon",
                   static_cast<float>(config["layer_norm_eps"].real_or(1e-12, 0, 1)));
  metadata.set_flag(architecture + ".attention.causal", false);
  metadata.set_u32("tokenizer.ggml.token_type_count", token_type_count(config));
}

// The first checkpoints have TensorFlow's names.
void move_layer_norm(const Mover& mover, const std::string& to, const std::string& from, int width) {
  const bool is_old = mover.has(from + ".gamma");
  mover.put(to + ".weight", mover.take(from + (is_old ? ".gamma" : ".weight"), {width}));
  mover.put(to + ".bias", mover.take(from + (is_old ? ".beta" : ".bias"), {width}));
}

// A checkpoint with a head keeps the encoder under its family's name.
void move_encoder_embeddings(const Json& config, Checkpoint& checkpoint, Plan& plan) {
  for (const char* family : {"bert.", "roberta.", "nomic_bert."}) checkpoint.rename(family, "");
  const Sizes sizes(config);
  const Mover model(checkpoint, plan);
  model.put("token_embd.weight", model.take("embeddings.word_embeddings.weight", {sizes.width, sizes.vocabulary}));
  model.put("token_types.weight",
            model.take("embeddings.token_type_embeddings.weight", {sizes.width, token_type_count(config)}));
  move_layer_norm(model, "token_embd_norm", model.has("emb_ln.weight") ? "emb_ln" : "embeddings.LayerNorm",
                  sizes.width);
}

void plan_bert(const Json& config, Plan& plan) {
  expect_setting(config, "hidden_act", {"gelu", "gelu_python"});
  expect_setting(config, "position_embedding_type", {"absolute"});
  plan_encoder(config, "bert", position_count(config) - first_position(config), plan);
}

void move_bert(const Json& config, Checkpoint& checkpoint, Plan& plan) {
  move_encoder_embeddings(config, checkpoint, plan);
  const Sizes sizes(config);
  const int width = sizes.width;
  const Mover model(checkpoint, plan);
  const int64_t first = first_position(config), count = position_count(config);
  model.put("position_embd.weight", pick_rows(model.take("embeddings.position_embeddings.weight", {width, count}),
                                              {width, count - first}, [first](int64_t row) { return first + row; }));
  for (int index = 0; index < sizes.layers; ++index) {
    const Mover layer = model.within(fmt::format("encoder.layer.{}.", index), fmt::format("blk.{}.", index));
    layer.matrix("attn_q", "attention.self.query", width, width);
    layer.matrix("attn_k", "attention.self.key", width, width);
    layer.matrix("attn_v", "attention.self.value", width, width);
    layer.matrix("attn_output", "attention.output.dense", width, width);
    move_layer_norm(layer, "attn_output_norm", "attention.output.LayerNorm", width);
    layer.matrix("ffn_up", "intermediate.dense", width, sizes.ffn_width);
    layer.matrix("ffn_down", "output.dense", sizes.ffn_width, width);
    move_layer_norm(layer, "layer_output_norm", "output.LayerNorm", width);
  }
}

// Nomic's own code names the settings as GPT-2 does.
Json adapt_nomic_bert(const Json& config) {
  Json settings = config;
  for (const auto& [own, usual] : {std::pair("n_embd", "hidden_size"),
                                   {"n_layer", "num_hidden_layers"},
                                   {"n_head", "num_attention_heads"},
                                   {"n_inner", "intermediate_size"},
                                   {"layer_norm_epsilon", "layer_norm_eps"},
                                   {"rotary_emb_base", "rope_theta"}}) {
    if (config[own]) settings = config[own].under(usual).over(settings);
  }
  return settings;
}

void plan_nomic_bert(const Json& config, Plan& plan) {
  refuse_flags(config, {"causal", "prenorm", "parallel_block", "use_rms_norm", "rotary_emb_interleaved",
                        "qkv_proj_bias", "mlp_fc1_bias", "mlp_fc2_bias", "scale_attn_by_inverse_layer_idx"});
  if (config["moe_every_n_layers"].integer_or(0, 0, INT32_MAX) > 0)
    fail(ErrorKind::unsupported, "a nomic_bert with experts (moe_every_n_layers) is not supported");
  if (config["rotary_emb_fraction"].real_or(1, 0, 1) != 1 || config["rotary_emb_scale_base"])
    fail(ErrorKind::unsupported, "the model's rotary_emb_fraction or rotary_emb_scale_base is not supported");
  expect_setting(config, "activation_function", {"swiglu"});
  expect_setting(config, "hidden_act", {"silu", "swish"});
  // A dynamic scaling acts only beyond the trained positions, where the context ends.
  for (const char* key : {"rope_type", "type"})
    expect_setting(rope_setting(config, key).under("rope_type"), "rope_type", {"default", "dynamic"});
  int64_t context = position_count(config);
  for (const char* key : {"n_positions", "max_trained_positions"})
    context = std::min(context, config[key].integer_or(context, 1, kMaxPositions));
  plan_encoder(config, "nomic-bert", context, plan);
  plan.metadata.set_f32("nomic-bert.rope.freq_base",
                        static_cast<float>(rope_setting(config, "rope_theta").real(1, 1e12)));
}

void move_nomic_bert(const Json& config, Checkpoint& checkpoint, Plan& plan) {
  move_encoder_embeddings(config, checkpoint, plan);
  checkpoint.rename("encoder.layers.", "layers.");
  const Sizes sizes(config);
  const int width = sizes.width;
  for (int index = 0; index < sizes.layers; ++index) {
    const Mover layer(checkpoint, plan, fmt::format("layers.{}.", index), fmt::format("blk.{}.", index));
    const bool is_original = layer.has("attn.Wqkv.weight");  // else it has the names of transformers' modules
    const auto part = [&](char kind) {
      return layer.take(fmt::format("self_attn.{}_proj.weight", kind), {width, width});
    };
    layer.put("attn_qkv.weight", is_original ? layer.take("attn.Wqkv.weight", {width, int64_t{3} * width})
                                             : join_rows({part('q'), part('k'), part('v')}));
    layer.matrix("attn_output", is_original ? "attn.out_proj" : "self_attn.o_proj", width, width);
    move_layer_norm(layer, "attn_output_norm", is_original ? "norm1" : "post_attention_layernorm", width);
    layer.ffn(width, sizes.ffn_width, "mlp.", "", is_original ? FfnNames{"fc12", "fc11", "fc2"} : kUsualFfn);
    move_layer_norm(layer, "layer_output_norm", is_original ? "norm2" : "post_mlp_layernorm", width);
    layer.discard("attn.rotary_emb.inv_freq");
  }
}

constexpr Architecture bert_named(std::string_view model_type) {
  return {model_type, plan_bert, move_bert, R"({"max_position_embeddings": 512})", nullptr, true};
}

}  // namespace

const Architecture kBert = bert_named("bert");
const Architecture kRoberta = bert_named("roberta");
const Architecture kXlmRoberta = bert_named("xlm-roberta");
const Architecture kCamembert = bert_named("camembert");
const Architecture kNomicBert = {"nomic_bert",     plan_nomic_bert,
                                 move_nomic_bert,  R"({"max_position_embeddings": 2048, "rope_theta": 1000})",
                                 adapt_nomic_bert, true};

}  // namespace hunch::hub
