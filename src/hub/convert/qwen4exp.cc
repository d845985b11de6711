#include "base/error.h"
#include "hub/convert/qwen35.h"

namespace hunch::hub {
namespace {

int64_t qwen4_size(const Json& config, std::string_view key) { return config[key].integer(1, 1 << 20); }

int64_t ngram_heads(const Json& config) {
  return (config["ngram_size"].integer(2, 16) - 1) * config["heads_per_ngram"].integer(1, 64);
}

int64_t ngram_width(const Json& config) { return config["ple_embed_dim"].integer_or(Sizes(config).width, 1, 1 << 20); }

// -1 if there is none. The configuration counts from 1.
int64_t ngram_layer(const Json& config) {
  if (config["ple_layer_ids"].size() > 1) fail(ErrorKind::unsupported, "several ple_layer_ids are not supported");
  return config["ple_layer_ids"].at(0).integer_or(0, 1, Sizes(config).layers) - 1;
}

void plan_qwen4(const Json& config, Plan& plan) {
  if (config["output_gate_type"].string_or("silu") != "sigmoid" || !config["norm_topk_prob"].flag_or(true))
    fail(ErrorKind::unsupported, "the model's output_gate_type or norm_topk_prob is not supported");
  plan_qwen35_layers(config, "qwen4exp", plan);
  gguf::Metadata& metadata = plan.metadata;
  metadata.set_u32("qwen4exp.hyper_connection.count", qwen4_size(config, "hc_count"));
  metadata.set_u32("qwen4exp.hyper_connection.low_rank", qwen4_size(config, "hc_lowrank"));
  metadata.set_u32("qwen4exp.attention.indexer.head_count", qwen4_size(config, "indexer_n_heads"));
  metadata.set_u32("qwen4exp.attention.indexer.key_length", qwen4_size(config, "indexer_head_dim"));
  metadata.set_u32("qwen4exp.attention.indexer.top_k", qwen4_size(config, "indexer_budget"));
  if (ngram_layer(config) < 0) return;
  const Json ends = config["eos_token_id"];
  metadata.set_i32s("qwen4exp.ple.layers", {ngram_layer(config)});
  metadata.set_u32("qwen4exp.ple.ngram_size", qwen4_size(config, "ngram_size"));
  metadata.set_u32("qwen4exp.ple.heads_per_ngram", qwen4_size(config, "heads_per_ngram"));
  metadata.set_u32("qwen4exp.ple.conv_kernel", qwen4_size(config, "ple_conv_kernel_size"));
  metadata.set_u32("qwen4exp.ple.eos_token_id", (ends.is_array() ? ends.at(0) : ends).integer(0, INT32_MAX));
  metadata.set_u32("qwen4exp.embedding_length_per_layer_input", ngram_width(config) / ngram_heads(config));
}

void move_gated_streams(const Json& config, const Mover& block, bool injects) {
  const int64_t streams = qwen4_size(config, "hc_count"), rank = qwen4_size(config, "hc_lowrank");
  const int64_t width = streams * Sizes(config).width;
  block.norm("norm", "hc_norm", width);
  block.matrix("up", "input_mix_weight_up", rank, width);
  if (!injects) return block.matrix("down", "input_mix_weight_down", width, rank);
  block.put("down_inject.weight", join_rows({block.take("input_mix_weight_down.weight", {width, rank}),
                                             block.take("block_inject_weight.weight", {width, streams})}));
}

void move_indexer(const Json& config, const Mover& block) {
  const int64_t width = Sizes(config).width, head = qwen4_size(config, "indexer_head_dim");
  const int64_t queries = qwen4_size(config, "indexer_n_heads") * head;
  const Source both = block.take("index_qk_proj.weight", {width, queries + head});
  block.put("q_proj.weight", pick_rows(both, {width, queries}, [](int64_t row) { return row; }));
  block.put("k_proj.weight", pick_rows(both, {width, head}, [=](int64_t row) { return queries + row; }));
  block.norm("q_norm", "q_layernorm", head);
  block.norm("k_norm", "k_layernorm", head);
}

// The hashes need all 64 bits of their constants, so those become keys.
void move_hash_constants(const Mover& block, const std::string& key, const std::string& name, int64_t count,
                         Plan& plan) {
  const Source stored = block.take("ple_embedding." + name, {count});
  if (stored.type != gguf::TensorType::i64)
    fail(ErrorKind::bad_file, "{}: {} is not of integers", stored.path, stored.name);
  gguf::Value::Integers numbers(count);
  stored.read_rows(0, std::as_writable_bytes(std::span(numbers)));
  plan.metadata.set("qwen4exp.ple." + key, {gguf::ValueType::u64, true, std::move(numbers)});
}

void move_ngrams(const Json& config, const Mover& block, Plan& plan) {
  const int64_t width = Sizes(config).width, all = qwen4_size(config, "hc_count") * width;
  block.matrix("key", "key_proj", ngram_width(config), all);
  block.matrix("value", "value_proj", ngram_width(config), width);
  for (const char* name : {"norm_key", "norm_query", "norm_conv"}) block.norm(name, name, all);
  block.convolution("conv1d", "conv1d", qwen4_size(config, "ple_conv_kernel_size"), all);
  move_hash_constants(block, "layer_multipliers", "layer_multipliers", qwen4_size(config, "ngram_size"), plan);
  move_hash_constants(block, "head_offsets", "ngram_heads_offsets", ngram_heads(config), plan);
  move_hash_constants(block, "head_vocab_sizes", "ngram_heads_vocab_sizes", ngram_heads(config), plan);

  const Mover table = block.within("ple_embedding.ngram_embedding.");
  std::vector<Source> shards = {table.take(table.has("weight") ? "weight" : "shard_0.weight")};
  while (table.has(fmt::format("shard_{}.weight", shards.size())))
    shards.push_back(table.take(fmt::format("shard_{}.weight", shards.size())));
  plan.tensors.push_back({"per_layer_token_embd.weight", join_rows(std::move(shards))});
}

void move_qwen4_layer(const Json& config, const Mover& layer, bool is_recurrent) {
  move_gated_streams(config, layer.within("attn_hyper_connection.", "hc_attn_"), true);
  move_qwen35_mixer(config, layer, is_recurrent);
  if (is_recurrent) {
    layer.join("attn_qkv_gate.weight", "attn_qkv.weight", "attn_gate.weight");
    layer.join("ssm_beta_alpha.weight", "ssm_beta.weight", "ssm_alpha.weight");
  } else {
    move_indexer(config, layer.within("self_attn.indexer.", "indexer."));
  }
  move_gated_streams(config, layer.within("mlp_hyper_connection.", "hc_ffn_"), true);
  move_qwen35_ffn(config, layer);
}

void move_qwen4_head(const Json& config, const Mover& head) {
  const int64_t width = Sizes(config).width;
  move_qwen4_layer(config, head.within("layers.0."), false);
  head.put("nextn.eh_proj.weight", join_columns(head.take("fc_embedding.weight", {width, width}),
                                                head.take("fc_hidden.weight", {width, width})));
  head.norm("nextn.enorm", "pre_fc_norm_embedding", width);
  head.norm("nextn.hnorm", "pre_fc_norm_hidden", qwen4_size(config, "hc_count") * width);
  move_gated_streams(config, head.within("hyper_connection_mixer.", "nextn.hc_head_"), false);
}

void move_qwen4(const Json& config, Checkpoint& checkpoint, Plan& plan) {
  const Sizes sizes(config);
  std::vector<bool> is_recurrent = recurrent_layers(config);
  const Mover model = Mover(checkpoint, plan).with_shifted_norms();
  model.embedding(config);
  for (int index = 0; index < sizes.layers; ++index) {
    if (index == ngram_layer(config)) move_ngrams(config, model.layer(index).within("ple.", "ple_"), plan);
    move_qwen4_layer(config, model.layer(index), is_recurrent[index]);
  }
  move_gated_streams(config, model.within("model.hyper_connection_mixer.", "output_hc_"), false);
  model.output(config);
  checkpoint.rename("model.mtp.", "mtp.");
  if (const Mover head = model.within("mtp.", fmt::format("blk.{}.", sizes.layers)); head.has("fc_hidden.weight")) {
    move_qwen4_head(config, head);
    count_prediction_head(config, plan);
    is_recurrent.push_back(false);
  }

  set_flags("qwen4exp.attention.recurrent_layers", is_recurrent, plan);
  gguf::Value::Integers ratios;
  for (const bool recurrent : is_recurrent)
    ratios.push_back(recurrent ? 0 : qwen4_size(config, "indexer_compress_ratio"));
  plan.metadata.set_i32s("qwen4exp.attention.compress_ratios", ratios);
}

}  // namespace

const Architecture kQwen4Exp = {"qwen4_exp_text", plan_qwen4, move_qwen4, R"({
    "num_attention_heads": 16, "num_key_value_heads": 2, "head_dim": 256, "max_position_embeddings": 32768,
    "num_experts": 512, "num_experts_per_tok": 10, "hc_count": 4, "hc_lowrank": 320, "ngram_size": 3,
    "heads_per_ngram": 8, "ple_conv_kernel_size": 4})"};

}  // namespace hunch::hub
