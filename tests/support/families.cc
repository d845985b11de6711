#include "support/families.h"

#include "support/surgery.h"

namespace hunch::test::surgery {
namespace {

void qwen2(Surgery& s) {
  s.biases();
  s.yarn();
}

void qwen3moe(Surgery& s) {
  s.head_norms();
  s.experts(TensorType::q4_0, TensorType::q8_0);
}

void mistral3(Surgery& s) {
  s.yarn();
  s.real("attention.temperature_scale", 0.3f);
}

void phi3(Surgery& s) {
  s.remove({"attn_q", "attn_k", "attn_v", "ffn_gate"});
  s.matrix("attn_qkv", {kWidth, kWidth + 2 * kKeys});
  s.matrix("ffn_up", {kWidth, 2 * kFfnWidth});
  s.slide(0);
  s.integer("rope.dimension_count", 12);
  s.integer("rope.scaling.original_context_length", 50);
  s.real("rope.scaling.attn_factor", 1);
  for (const char* kind : {"long", "short"}) s.whole(fmt::format("rope_factors_{}.weight", kind), {6}, TensorType::f32);
}

void gemma3(Surgery& s) {
  s.head_norms();
  s.norms({"post_attention_norm", "post_ffw_norm"});
  s.slide(3);
}

void gemma4(Surgery& s) {
  gemma3(s);
  s.integer("attention.key_length_swa", kHead);
  s.integer("attention.key_length", 2 * kHead);
  s.real("final_logit_softcapping", 5);
  s.put("layer_output_scale.weight", {1});
  s.only({2, 5});
  s.head_norms(2 * kHead);
  s.remove({"attn_v"});
  s.matrix("attn_q", {kWidth, 2 * kWidth});
  s.matrix("attn_k", {kWidth, 2 * kKeys});
  s.matrix("attn_output", {2 * kWidth, kWidth});
  s.all();
}

void gemma4_small(Surgery& s) {
  constexpr int kInputs = 32;
  gemma4(s);
  s.integer("attention.shared_kv_layers", 2);
  s.integer("embedding_length_per_layer_input", kInputs);
  s.whole("per_layer_token_embd.weight", {kFamilyLayers * kInputs, RandomModel::kVocabulary}, TensorType::q8_0);
  s.whole("per_layer_model_proj.weight", {kWidth, kFamilyLayers * kInputs}, TensorType::bf16);
  s.whole("per_layer_proj_norm.weight", {kInputs}, TensorType::f32);
  s.matrix("inp_gate", {kWidth, kInputs});
  s.matrix("proj", {kInputs, kWidth});
  s.norms({"post_norm"});
}

void gemma4_moe(Surgery& s) {
  gemma4(s);
  s.experts(TensorType::q8_0, TensorType::q8_0);
  s.ffn("");
  s.remove({"ffn_gate_exps", "ffn_up_exps"});
  s.matrix("ffn_gate_up_exps", {kWidth, 2 * kFfnWidth, kExperts});
  s.put("ffn_gate_inp.scale", {kWidth});
  s.put("ffn_down_exps.scale", {kExperts});
  s.norms({"pre_ffw_norm_2", "post_ffw_norm_1", "post_ffw_norm_2"});
}

void gpt_oss(Surgery& s) {
  qwen2(s);
  s.slide(2);
  s.experts(TensorType::mxfp4, TensorType::mxfp4);
  s.remove({"ffn_norm"});
  s.norms({"post_attention_norm"});
  s.put("attn_sinks.weight", {kQueryHeads});
  s.put("attn_output.bias", {kWidth});
  s.put("ffn_gate_inp.bias", {kExperts});
  s.put("ffn_gate_exps.bias", {kFfnWidth, kExperts});
  s.put("ffn_up_exps.bias", {kFfnWidth, kExperts});
  s.put("ffn_down_exps.bias", {kWidth, kExperts});
}

// With a prediction head as block 6.
void qwen35(Surgery& s) {
  constexpr int kState = 32, kValueHeads = 4, kChannels = (2 * 2 + kValueHeads) * kState;
  s.integer("block_count", kFamilyLayers + 1);
  s.integer("nextn_predict_layers", 1);
  s.integer("full_attention_interval", 3);
  s.integer("rope.dimension_count", 4);
  s.integer("ssm.group_count", 2);
  s.integer("ssm.time_step_rank", kValueHeads);
  s.integer("ssm.state_size", kState);
  s.integer("ssm.conv_kernel", 4);
  s.only({0, 1, 3, 4});
  s.remove_attention();
  s.matrix("attn_qkv", {kWidth, kChannels});
  s.matrix("attn_gate", {kWidth, kValueHeads * kState});
  s.matrix("ssm_alpha", {kWidth, kValueHeads});
  s.matrix("ssm_beta", {kWidth, kValueHeads});
  s.matrix("ssm_out", {kValueHeads * kState, kWidth});
  s.put("ssm_conv1d.weight", {4, kChannels});
  s.put("ssm_a", {kValueHeads});
  s.put("ssm_dt.bias", {kValueHeads});
  s.norms({"ssm_norm"}, kState);
  s.only({2, 5, 6});
  s.head_norms();
  s.matrix("attn_q", {kWidth, 2 * kWidth});
  s.only({6});
  s.matrix("attn_k", {kWidth, kKeys});
  s.matrix("attn_v", {kWidth, kKeys});
  s.matrix("attn_output", {kWidth, kWidth});
  s.matrix("nextn.eh_proj", {2 * kWidth, kWidth});
  s.ffn("");
  s.norms({"attn_norm", "nextn.enorm", "nextn.hnorm", "nextn.shared_head_norm"});
  s.only({0, 1, 2, 3, 4, 5, 6});
  s.remove({"ffn_norm"});
  s.norms({"post_attention_norm"});
}

void qwen35moe(Surgery& s) {
  qwen35(s);
  s.experts(TensorType::q4_0, TensorType::q4_0);
  s.ffn("_shexp");
  s.norms({"ffn_gate_inp_shexp"});
}

void sigmoid_router(Surgery& s, int groups) {
  s.experts(TensorType::q4_0, TensorType::q8_0);
  s.put("exp_probs_b.bias", {kExperts});
  s.flag("expert_weights_norm", true);
  s.real("expert_weights_scale", 1.5f);
  s.integer("expert_group_count", groups);
  s.integer("expert_group_used_count", std::max(groups - 1, 1));
}

constexpr int kLatent = 32, kLatentHeads = 14, kStill = 32, kTurning = 16, kValues = 24;

// With so many heads, threads divide those of one row.
void latent_attention(Surgery& s) {
  s.integer("attention.head_count", kLatentHeads);
  s.integer("attention.key_length", kStill + kTurning);
  s.integer("attention.kv_lora_rank", kLatent);
  s.integer("rope.dimension_count", kTurning);
  s.remove_attention();
  s.matrix("attn_kv_a_mqa", {kWidth, kLatent + kTurning});
  s.norms({"attn_kv_a_norm"}, kLatent);
  s.matrix("attn_output", {kLatentHeads * kValues, kWidth}, TensorType::f16);
}

void deepseek2(Surgery& s) {
  latent_attention(s);
  s.yarn();
  s.real("rope.scaling.yarn_log_multiplier", 0.1f);
  s.matrix("attn_q_a", {kWidth, 32});
  s.norms({"attn_q_a_norm"}, 32);
  s.matrix("attn_q_b", {32, kLatentHeads * (kStill + kTurning)});
  s.matrix("attn_k_b", {kStill, kLatent, kLatentHeads}, TensorType::f16);
  s.matrix("attn_v_b", {kLatent, kValues, kLatentHeads});
  s.only({1, 2, 3, 4, 5});
  sigmoid_router(s, 3);
  s.ffn("_shexp");
}

void deepseek2_early(Surgery& s) {
  latent_attention(s);
  s.matrix("attn_q", {kWidth, kLatentHeads * (kStill + kTurning)});
  s.matrix("attn_kv_b", {kLatent, kLatentHeads * (kStill + kValues)});
  s.experts(TensorType::q8_0, TensorType::q8_0);
}

void glm4moe(Surgery& s) {
  s.biases();
  s.integer("rope.dimension_count", kHead / 2);
  s.remove({"ffn_norm"});
  s.norms({"post_attention_norm"});
  s.only({1, 2, 3, 4, 5});
  sigmoid_router(s, 1);
  s.ffn("_shexp");
}

void mamba2(Surgery& s, std::vector<int> layers) {
  constexpr int kHeads = 4, kGroups = 2, kState = 24, kInner = kHeads * 48, kChannels = kInner + 2 * kGroups * kState;
  s.integer("ssm.time_step_rank", kHeads);
  s.integer("ssm.group_count", kGroups);
  s.integer("ssm.state_size", kState);
  s.integer("ssm.inner_size", kInner);
  s.only(std::move(layers));
  s.remove_attention();
  s.matrix("ssm_in", {kWidth, kInner + kChannels + kHeads});
  s.put("ssm_conv1d.weight", {4, kChannels});
  s.put("ssm_conv1d.bias", {kChannels});
  s.put("ssm_dt.bias", {kHeads});
  s.put("ssm_a", {1, kHeads});
  s.put("ssm_d", {1, kHeads});
  s.put("ssm_norm.weight", {kInner / kGroups, kGroups});
  s.matrix("ssm_out", {kInner, kWidth});
}

void nemotron_h(Surgery& s) {
  s.integer("attention.key_length", kHead);
  s.only({1, 4});
  s.remove_attention();
  sigmoid_router(s, 1);
  s.ffn("_shexp");
  s.remove({"ffn_gate_exps", "ffn_gate_shexp"});
  mamba2(s, {0, 5});
  s.all();
  s.remove({"ffn_norm", "ffn_gate"});
  s.only({0, 2, 5});
  s.remove({"ffn_up", "ffn_down"});
  s.only({3});
  s.remove_attention();
}

void granite_hybrid(Surgery& s) {
  s.real("embedding_scale", 6);
  s.real("residual_scale", 0.5f);
  s.real("logit_scale", 2);
  s.real("attention.scale", 0.125f);
  s.experts(TensorType::q8_0, TensorType::q8_0);
  s.ffn("_shexp");
  mamba2(s, {0, 1, 3, 5});
}

void lfm2(Surgery& s) {
  s.whole("output_norm.weight", {}, TensorType::f32);
  s.whole("token_embd_norm.weight", {kWidth}, TensorType::f32);
  s.list("attention.head_count_kv", {0, 2, 0, 0, 2, 0});
  s.only({1, 4});
  s.head_norms();
  s.only({0, 2, 3, 5});
  s.remove_attention();
  s.matrix("shortconv.in_proj", {kWidth, 3 * kWidth});
  s.put("shortconv.conv.weight", {3, kWidth});
  s.matrix("shortconv.out_proj", {kWidth, kWidth});
}

void muse_glimmer(Surgery& s) {
  gemma3(s);
  s.matrix("attn_gate", {kWidth, kWidth});
  s.real("logit_scale", 0.5f);
}

constexpr int kStreams = 2;

void qwen4exp(Surgery& s) {
  constexpr int kAll = kStreams * kWidth, kRank = 32;
  qwen35moe(s);
  s.integer("hyper_connection.count", kStreams);
  s.integer("hyper_connection.low_rank", kRank);
  s.remove({"attn_norm", "post_attention_norm"});
  s.whole("output_norm.weight", {}, TensorType::f32);
  for (const std::string name : {"hc_attn", "hc_ffn"}) {
    s.norms({name + "_norm"}, kAll);
    s.matrix(name + "_down_inject", {kAll, kRank + kStreams});
    s.matrix(name + "_up", {kRank, kAll});
  }
  s.whole("output_hc_norm.weight", {kAll}, TensorType::f32);
  s.whole("output_hc_down.weight", {kAll, kRank}, TensorType::q8_0);
  s.whole("output_hc_up.weight", {kRank, kAll}, TensorType::q8_0);

  s.list("attention.compress_ratios", {0, 0, 4, 0, 0, 3, 4});
  s.integer("attention.indexer.top_k", 24);
  s.integer("attention.indexer.key_length", kHead);
  s.only({2, 5, 6});
  s.matrix("indexer.q_proj", {kWidth, 3 * kHead});
  s.matrix("indexer.k_proj", {kWidth, kHead});
  s.norms({"indexer.q_norm", "indexer.k_norm"}, kHead);

  s.only({6});
  s.remove({"nextn.shared_head_norm"});
  s.norms({"nextn.hnorm", "nextn.hc_head_norm"}, kAll);
  s.matrix("nextn.hc_head_down", {kAll, kRank});
  s.matrix("nextn.hc_head_up", {kRank, kAll});

  s.list("ple.layers", {1});
  s.list("ple.layer_multipliers", {1234567, 7654321, 1357913});
  s.list("ple.head_offsets", {0, 31});
  s.list("ple.head_vocab_sizes", {31, 37});
  s.integer("ple.eos_token_id", 'e');
  s.whole("per_layer_token_embd.weight", {kWidth / 2, 68}, TensorType::q4_0);
  s.only({1});
  s.matrix("ple_key", {kWidth, kAll});
  s.matrix("ple_value", {kWidth, kWidth});
  s.norms({"ple_norm_key", "ple_norm_query", "ple_norm_conv"}, kAll);
  s.put("ple_conv1d.weight", {4, kAll});
}

void compressor(Surgery& s, const std::string& name, int width, int outputs, int block) {
  s.matrix(name + "_kv", {kWidth, outputs});
  s.matrix(name + "_gate", {kWidth, outputs});
  s.put(name + "_ape.weight", {outputs, block});
  s.norms({name + "_norm"}, width);
}

// The longest blocks are no part of a page, and no multiple of one.
void deepseek4(Surgery& s) {
  constexpr int kAll = kStreams * kWidth, kWeights = (2 + kStreams) * kStreams, kRow = 48, kRank = 32, kLong = 80;
  s.integer("hyper_connection.count", kStreams);
  s.integer("hyper_connection.sinkhorn_iterations", 3);
  for (const std::string name : {"hc_attn", "hc_ffn"}) {
    s.put(name + "_fn.weight", {kAll, kWeights});
    s.put(name + "_base.weight", {kWeights});
    s.put(name + "_scale.weight", {3});
  }
  s.whole("output_hc_fn.weight", {kAll, kStreams}, TensorType::f32);
  s.whole("output_hc_base.weight", {kStreams}, TensorType::f32);
  s.whole("output_hc_scale.weight", {1}, TensorType::f32);

  s.integer("attention.key_length", kRow);
  s.integer("rope.dimension_count", 8);
  s.integer("attention.sliding_window", kFamilyWindow);
  s.integer("attention.output_group_count", 2);
  s.integer("attention.indexer.key_length", kHead);
  s.integer("attention.indexer.top_k", 6);
  s.list("attention.compress_ratios", {0, 4, kLong, 4, kLong, 4});
  s.remove_attention();
  s.put("attn_sinks.weight", {kQueryHeads});
  s.matrix("attn_q_a", {kWidth, kRank});
  s.norms({"attn_q_a_norm"}, kRank);
  s.matrix("attn_q_b", {kRank, kQueryHeads * kRow});
  s.matrix("attn_kv", {kWidth, kRow});
  s.norms({"attn_kv_a_norm"}, kRow);
  s.matrix("attn_output_a", {2 * kRow, 2 * kRank});
  s.matrix("attn_output_b", {2 * kRank, kWidth});
  sigmoid_router(s, 1);
  s.ffn("_shexp");
  s.real("swiglu_clamp_exp", 1);
  s.only({0});
  s.put("exp_probs_b.bias", {});
  s.matrix("ffn_gate_tid2eid", {2, RandomModel::kVocabulary}, TensorType::i32);
  s.only({2, 4});
  compressor(s, "attn_compressor", kRow, kRow, kLong);
  s.only({1, 3, 5});
  compressor(s, "attn_compressor", kRow, 2 * kRow, 4);
  compressor(s, "indexer_compressor", kHead, 2 * kHead, 4);
  s.matrix("indexer.proj", {kWidth, 3});
  s.matrix("indexer.attn_q_b", {kRank, 3 * kHead});
}

Family make(std::string name, const std::string& architecture, void (*change)(Surgery&)) {
  RandomModel model{.layers = kFamilyLayers, .width = kWidth, .heads = kQueryHeads, .hidden = kFfnWidth};
  model.edit = [architecture, change](gguf::Metadata& metadata, std::vector<gguf::TensorInfo>& tensors) {
    Surgery surgery(architecture, metadata, tensors);
    change(surgery);
  };
  return {std::move(name), model};
}

std::vector<Family> all_families() {
  return {make("qwen2", "qwen2", qwen2),
          make("qwen3", "qwen3", [](Surgery& s) { s.head_norms(); }),
          make("qwen3moe", "qwen3moe", qwen3moe),
          make("mixtral", "llama", [](Surgery& s) { s.experts(TensorType::f16, TensorType::f16); }),
          make("mistral3", "mistral3", mistral3),
          make("phi3", "phi3", phi3),
          make("smollm3", "smollm3", [](Surgery& /*s*/) {}),
          make("gemma3", "gemma3", gemma3),
          make("gemma4_small", "gemma4", gemma4_small),
          make("gemma4_moe", "gemma4", gemma4_moe),
          make("gpt_oss", "gpt-oss", gpt_oss),
          make("qwen35", "qwen35", qwen35),
          make("qwen35moe", "qwen35moe", qwen35moe),
          make("deepseek2", "deepseek2", deepseek2),
          make("deepseek2_early", "deepseek2", deepseek2_early),
          make("glm4moe", "glm4moe", glm4moe),
          make("nemotron_h", "nemotron_h_moe", nemotron_h),
          make("granite_hybrid", "granitehybrid", granite_hybrid),
          make("lfm2", "lfm2", lfm2),
          make("muse_glimmer", "muse-glimmer", muse_glimmer),
          make("qwen4exp", "qwen4exp", qwen4exp),
          make("deepseek4", "deepseek4", deepseek4)};
}

}  // namespace
}  // namespace hunch::test::surgery

namespace hunch::test {

std::vector<Family> families() { return surgery::all_families(); }

RandomModel family(std::string_view name) {
  const std::vector<Family> all = families();
  return all.at(std::ranges::find(all, name, &Family::name) - all.begin()).model;
}

}  // namespace hunch::test
