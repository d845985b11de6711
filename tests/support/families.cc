#include "support/families.h"

#include <fmt/format.h>

#include <algorithm>

namespace hunch::test {
namespace {

using gguf::TensorType;

constexpr int kWidth = 64;
constexpr int kQueryHeads = 4;
constexpr int kHead = kWidth / kQueryHeads;
constexpr int kKeys = 2 * kHead;
constexpr int kFfnWidth = 96;
constexpr int kExperts = 6;

// Turns a llama into another architecture. A part without a layer's number is in every layer.
class Surgery {
 public:
  Surgery(const std::string& architecture, gguf::Metadata& metadata, std::vector<gguf::TensorInfo>& tensors)
      : prefix_(architecture + "."), metadata_(metadata), tensors_(tensors) {
    const auto entries = metadata.entries();
    for (const auto& [key, value] : entries) {
      if (key.starts_with("llama.")) metadata.set(prefix_ + key.substr(key.find('.') + 1), value);
    }
    metadata.set_string("general.architecture", architecture);
    real("rope.freq_base", 10000);
  }

  void integer(const std::string& key, int value) { metadata_.set_u32(prefix_ + key, value); }
  void real(const std::string& key, float value) { metadata_.set_f32(prefix_ + key, value); }
  void yarn() {
    metadata_.set_string(prefix_ + "rope.scaling.type", "yarn");
    real("rope.scaling.factor", 4);
    integer("rope.scaling.original_context_length", 40);
  }
  void slide(int period) {
    integer("attention.sliding_window", kFamilyWindow);
    integer("attention.sliding_window_pattern", period);
  }

  void only(std::vector<int> layers) { layers_ = std::move(layers); }
  void whole(const std::string& name, const std::vector<int64_t>& shape, TensorType type) {
    std::erase_if(tensors_, [&](const gguf::TensorInfo& tensor) { return tensor.name == name; });
    if (!shape.empty()) tensors_.push_back({name, type, shape});
  }
  void put(const std::string& part, const std::vector<int64_t>& shape, TensorType type = TensorType::f32) {
    for (const int layer : layers_) whole(fmt::format("blk.{}.{}", layer, part), shape, type);
  }
  void matrix(const std::string& part, const std::vector<int64_t>& shape, TensorType type = TensorType::q8_0) {
    put(part + ".weight", shape, type);
  }
  void norms(std::initializer_list<std::string> parts, int width = kWidth) {
    for (const std::string& part : parts) put(part + ".weight", {width});
  }
  void remove(std::initializer_list<std::string> parts) {
    for (const std::string& part : parts) put(part + ".weight", {});
  }

  void head_norms(int width = kHead) { norms({"attn_q_norm", "attn_k_norm"}, width); }
  void biases() {
    put("attn_q.bias", {kWidth});
    put("attn_k.bias", {kKeys});
    put("attn_v.bias", {kKeys});
  }
  void ffn(const std::string& suffix) {
    matrix("ffn_gate" + suffix, {kWidth, kFfnWidth});
    matrix("ffn_up" + suffix, {kWidth, kFfnWidth});
    matrix("ffn_down" + suffix, {kFfnWidth, kWidth});
  }
  void experts(TensorType gate, TensorType others) {
    integer("expert_used_count", 2);
    remove({"ffn_gate", "ffn_up", "ffn_down"});
    matrix("ffn_gate_inp", {kWidth, kExperts}, TensorType::f32);
    matrix("ffn_gate_exps", {kWidth, kFfnWidth, kExperts}, gate);
    matrix("ffn_up_exps", {kWidth, kFfnWidth, kExperts}, others);
    matrix("ffn_down_exps", {kFfnWidth, kWidth, kExperts}, others);
  }

 private:
  std::string prefix_;
  gguf::Metadata& metadata_;
  std::vector<gguf::TensorInfo>& tensors_;
  std::vector<int> layers_ = {0, 1, 2, 3, 4, 5};
};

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
  s.only({0, 1, 2, 3, 4, 5});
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
  s.remove({"attn_q", "attn_k", "attn_v", "attn_output"});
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

Family make(std::string name, const std::string& architecture, void (*change)(Surgery&)) {
  RandomModel model{.layers = kFamilyLayers, .width = kWidth, .heads = kQueryHeads, .hidden = kFfnWidth};
  model.edit = [architecture, change](gguf::Metadata& metadata, std::vector<gguf::TensorInfo>& tensors) {
    Surgery surgery(architecture, metadata, tensors);
    change(surgery);
  };
  return {std::move(name), model};
}

}  // namespace

std::vector<Family> families() {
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
          make("qwen35moe", "qwen35moe", qwen35moe)};
}

RandomModel family(std::string_view name) {
  const std::vector<Family> all = families();
  return all.at(std::ranges::find(all, name, &Family::name) - all.begin()).model;
}

}  // namespace hunch::test
