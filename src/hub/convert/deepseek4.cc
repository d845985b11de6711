#include "base/error.h"
#include "hub/convert/rope.h"
#include "hub/convert/routed.h"

namespace hunch::hub {
namespace {

int64_t size_of(const Json& config, std::string_view key) { return config[key].integer(1, 1 << 20); }

// By layer: the positions that one pooled row stands for, or 0.
gguf::Value::Integers compress_ratios(const Json& config) {
  gguf::Value::Integers ratios(Sizes(config).layers);
  for (size_t layer = 0; layer < ratios.size(); ++layer) {
    const Json type = config["layer_types"].at(layer);
    if (type && type.string() == "sliding_attention") continue;
    ratios[layer] =
        (type ? config["compress_rates"][type.string()] : config["compress_ratios"].at(layer)).integer(0, 512);
  }
  return ratios;
}

// transformers saves two RoPEs, where the published configuration has one with a second base.
Json with_one_rope(const Json& config) {
  const Json scaled = config["rope_parameters"]["compress"];
  if (!scaled) return config;
  return scaled.under("rope_parameters").over(config);
}

void plan_deepseek4(const Json& config, Plan& plan) {
  refuse_flags(config, {"attention_bias"});
  if (rope_setting(config, "attention_factor").real_or(1, 0, 100) != 1)
    fail(ErrorKind::unsupported, "the model's attention_factor is not supported");
  plan_decoder(config, "deepseek4", plan);
  plan_router(config, "deepseek4", plan);
  const Sizes sizes(config);
  gguf::Metadata& metadata = plan.metadata;
  const auto key = [](std::string_view name) { return fmt::format("deepseek4.{}", name); };
  constexpr std::pair<const char*, const char*> kSizes[] = {
      {"attention.q_lora_rank", "q_lora_rank"},
      {"attention.sliding_window", "sliding_window"},
      {"attention.indexer.head_count", "index_n_heads"},
      {"attention.indexer.key_length", "index_head_dim"},
      {"attention.indexer.top_k", "index_topk"},
      {"attention.output_group_count", "o_groups"},
      {"attention.output_lora_rank", "o_lora_rank"},
      {"hyper_connection.count", "hc_mult"},
      {"hyper_connection.sinkhorn_iterations", "hc_sinkhorn_iters"}};
  for (const auto& [name, setting] : kSizes) metadata.set_u32(key(name), size_of(config, setting));
  const double share = rope_setting(config, "partial_rotary_factor").real_or(0.125, 0, 1);
  metadata.set_u32(key("rope.dimension_count"), config["qk_rope_head_dim"].integer_or(
                                                    static_cast<int>(sizes.head_size * share), 2, sizes.head_size));
  metadata.set_f32(key("rope.freq_base"), static_cast<float>(config["rope_theta"].real(1, 1e12)));
  metadata.set_f32(key("attention.compress_rope_freq_base"),
                   static_cast<float>(config["compress_rope_theta"].real(1, 1e12)));
  metadata.set_f32(key("hyper_connection.epsilon"), static_cast<float>(config["hc_eps"].real(0, 1)));
  metadata.set_f32(key("swiglu_clamp_exp"), static_cast<float>(config["swiglu_limit"].real(1e-6, 1e6)));
  metadata.set_i32s(key("attention.compress_ratios"), compress_ratios(config));
}

void move_connection(const Json& config, const Mover& mover, const std::string& to, const std::string& from,
                     bool only_gathers) {
  const int64_t streams = size_of(config, "hc_mult"), weights = only_gathers ? streams : (2 + streams) * streams;
  mover.put(to + "_fn.weight", mover.take(from + "_fn", {streams * Sizes(config).width, weights}));
  mover.put(to + "_base.weight", mover.take(from + "_base", {weights}));
  mover.put(to + "_scale.weight", mover.take(from + "_scale", {only_gathers ? 1 : 3}));
}

void move_compressor(const Mover& block, int64_t inputs, int64_t width, int64_t ratio, bool overlaps) {
  const int64_t outputs = overlaps ? 2 * width : width;
  block.matrix("kv", "wkv", inputs, outputs);
  block.matrix("gate", "wgate", inputs, outputs);
  block.put("ape.weight", block.take("ape", {outputs, ratio}));
  block.norm("norm", "norm", width);
}

void move_compressed_attention(const Json& config, const Mover& block, int64_t ratio) {
  const Sizes sizes(config);
  const int64_t width = sizes.width, head = sizes.head_size, rank = size_of(config, "q_lora_rank");
  const int64_t groups = size_of(config, "o_groups"), grouped = groups * size_of(config, "o_lora_rank");
  block.put("attn_sinks.weight", block.take("attn_sink", {sizes.heads}));
  block.matrix("attn_q_a", "wq_a", width, rank);
  block.norm("attn_q_a_norm", "q_norm", rank);
  block.matrix("attn_q_b", "wq_b", rank, sizes.heads * head);
  block.matrix("attn_kv", "wkv", width, head);
  block.norm("attn_kv_a_norm", block.has("norm.weight") ? "norm" : "kv_norm", head);
  block.matrix("attn_output_a", "wo_a", sizes.heads * head / groups, grouped);
  block.matrix("attn_output_b", "wo_b", grouped, width);
  if (ratio == 0) return;
  const bool is_indexed = block.has("indexer.wq_b.weight");
  move_compressor(block.within("compressor.", "attn_compressor_"), width, head, ratio, is_indexed);
  if (!is_indexed) return;
  const int64_t heads = size_of(config, "index_n_heads"), index_width = size_of(config, "index_head_dim");
  move_compressor(block.within("indexer.compressor.", "indexer_compressor_"), width, index_width, ratio, true);
  block.matrix("indexer.proj", "indexer.weights_proj", width, heads);
  block.matrix("indexer.attn_q_b", "indexer.wq_b", rank, heads * index_width);
}

// Returns whether a table picks its experts.
bool move_hashed_or_routed(const Json& config, const Mover& block) {
  const Sizes sizes(config);
  const int count = expert_count(config);
  const bool is_hashed = block.has("gate.tid2eid");
  block.put("ffn_gate_inp.weight", block.take("gate.weight", {sizes.width, count}));
  block.expert_matrices(sizes.width, sizes.expert_width, count, kNumberedFfn);
  block.ffn(sizes.width, sizes.expert_width, "shared_experts.", "_shexp", kNumberedFfn);
  if (is_hashed) {
    const Source table = block.take("gate.tid2eid", {size_of(config, "num_experts_per_tok"), sizes.vocabulary});
    block.put(std::string(gguf::kExpertIds), converted(table, gguf::TensorType::i32));
  } else {
    block.put("exp_probs_b.bias", block.take("gate.bias", {count}));
  }
  block.discard("gate.bias");
  block.discard("gate.bias_vl");  // for image tokens
  return is_hashed;
}

void move_deepseek4_layer(const Json& config, const Mover& layer, int64_t ratio, int& hashed_layers) {
  const int width = Sizes(config).width;
  for (const char* name : {"hc_attn", "hc_ffn"}) move_connection(config, layer, name, name, false);
  for (const char* name : {"attn_norm", "ffn_norm"}) layer.norm(name, name, width);
  move_compressed_attention(config, layer.within("attn."), ratio);
  hashed_layers += move_hashed_or_routed(config, layer.within("ffn.")) ? 1 : 0;
}

void move_deepseek4(const Json& config, Checkpoint& checkpoint, Plan& plan) {
  for (const char* for_images : {"vision.", "aligner.", "image_"}) checkpoint.discard_all(for_images);
  // From transformers' names to the published ones.
  checkpoint.rename("model.", "");
  checkpoint.rename("embed_tokens.", "embed.");
  checkpoint.rename("lm_head.", "head.");
  checkpoint.rename("hc_head.hc_", "hc_head_");
  const Sizes sizes(config);
  const Mover model(checkpoint, plan);
  model.matrix("token_embd", "embed", sizes.width, sizes.vocabulary);
  int hashed_layers = 0;
  const gguf::Value::Integers ratios = compress_ratios(config);
  for (int index = 0; index < sizes.layers; ++index) {
    const Mover layer = model.within(fmt::format("layers.{}.", index), fmt::format("blk.{}.", index));
    move_deepseek4_layer(config, layer, ratios[index], hashed_layers);
  }
  plan.metadata.set_u32("deepseek4.hash_layer_count", hashed_layers);
  move_connection(config, model, "output_hc", "hc_head", true);
  model.norm("output_norm", "norm", sizes.width);
  model.matrix("output", "head", sizes.width, sizes.vocabulary);
  checkpoint.discard_all("mtp.");  // GGUF has this head only as a file of its own
}

}  // namespace

const Architecture kDeepSeek4 = {"deepseek_v4", plan_deepseek4, move_deepseek4, R"({
    "max_position_embeddings": 1048576, "num_key_value_heads": 1, "head_dim": 512, "n_shared_experts": 1,
    "scoring_func": "sqrtsoftplus", "routed_scaling_factor": 1.5, "rope_theta": 1e4, "compress_rope_theta": 160000,
    "compress_rates": {"compressed_sparse_attention": 4, "heavily_compressed_attention": 128}, "hc_mult": 4,
    "hc_sinkhorn_iters": 20, "hc_eps": 1e-6, "swiglu_limit": 10, "sliding_window": 128, "index_topk": 512})",
                                 with_one_rope};

}  // namespace hunch::hub
