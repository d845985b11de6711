#include "gguf/ollama/standard_form.h"

#include <algorithm>
#include <array>
#include <set>

#include "base/error.h"
#include "gguf/computed.h"
#include "gguf/ollama/header.h"
#include "gguf/ollama/templates.h"
#include "gguf/tokenizer_keys.h"

namespace hunch::gguf::ollama {
namespace {

constexpr auto kKeySpellings = std::to_array<Renaming>({
    {"rope.global.freq_base", "rope.freq_base"},
    {"rope.local.freq_base", "rope.freq_base_swa"},
    {"rope.scaling.beta_fast", "rope.scaling.yarn_beta_fast"},
    {"rope.scaling.beta_slow", "rope.scaling.yarn_beta_slow"},
    {"rope.scaling.extrapolation_factor", "rope.scaling.yarn_ext_factor"},
    {"rope.scaling.mscale_all_dim", "rope.scaling.yarn_log_multiplier"},
    {"rope.scaling_beta", "attention.temperature_scale"},
    {"norm_top_k_prob", "expert_weights_norm"},
});

// How the names of the tensors for images and audio begin.
constexpr std::array kMediaTensors = {"v.", "a.", "mm.", "model.vision_tower."};

// llama.cpp's name wins if a file has both.
void respell_keys(const Header& file) {
  for (const auto& [from, to] : kKeySpellings) {
    if (!file.has(from)) continue;
    if (!file.has(to)) file.keys.set(file.key(to), file.keys.entries().at(file.key(from)));
    file.keys.erase(file.key(from));
  }
}

void set_if_missing(const Header& file, std::string_view name, float value) {
  if (!file.has(name)) file.keys.set_f32(file.key(name), value);
}

void translate_gemma3(Header& file) {
  // Until December 2025 the converter wrote this key, and with it Gemma 2's cap on logits, which Gemma 3 lacks.
  const bool is_early = file.has("rope.global.freq_base");
  if (is_early && file.keys.real(file.key("final_logit_softcapping")) == 30)
    file.keys.erase(file.key("final_logit_softcapping"));
  // The three larger sizes lack their scaling, and Ollama's engine knows them by their layers.
  const int layers = file.count("block_count");
  if ((layers == 34 || layers == 48 || layers == 62) && file.has("attention.sliding_window") &&
      !file.has("rope.scaling.type")) {
    file.keys.set_string(file.key("rope.scaling.type"), "linear");
    set_if_missing(file, "rope.scaling.factor", 8);
  }
  if (!is_early) set_if_missing(file, "rope.freq_base", 1e6f);
  set_if_missing(file, "attention.layer_norm_rms_epsilon", 1e-6f);
}

void translate_gemma4(Header& file) {
  file.rename_in_layers({{"attn_post_norm.weight", "post_attention_norm.weight"},
                         {"ffn_pre_norm.weight", "ffn_norm.weight"},
                         {"ffn_post_norm.weight", "post_ffw_norm.weight"},
                         {"ffn_pre_norm_2.weight", "pre_ffw_norm_2.weight"},
                         {"ffn_post_norm_1.weight", "post_ffw_norm_1.weight"},
                         {"ffn_post_norm_2.weight", "post_ffw_norm_2.weight"},
                         {"ffn_gate_inp.per_expert_scale", "ffn_down_exps.scale"},
                         {"layer_scalar", "layer_output_scale.weight"}});
  const Value::Integers* slides = file.list("attention.sliding_window_pattern");
  const int full = file.count("attention.global_head_count_kv");
  if (slides == nullptr || full == 0 || file.list("attention.head_count_kv") != nullptr) return;
  Value::Integers kv_heads(slides->size(), file.count("attention.head_count_kv"));
  for (size_t layer = 0; layer < kv_heads.size(); ++layer) {
    if ((*slides)[layer] == 0) kv_heads[layer] = full;
  }
  file.keys.set_i32s(file.key("attention.head_count_kv"), kv_heads);
}

void translate_mistral3(Header& file) {
  // All of a head turns. Until December 2025 the converter wrote the width divided by the layers.
  if (const int head = file.count("attention.key_length")) file.set("rope.dimension_count", head);
  const std::string_view scaling = file.keys.string(file.key("rope.scaling.type")).value_or("absent");
  const int original = file.count("rope.scaling.original_context_length");
  if (scaling.empty() || scaling == "default") {  // it writes zeros for a model without YaRN
    for (const char* name : {"type", "factor", "beta_fast", "beta_slow", "yarn_beta_fast", "yarn_beta_slow"})
      file.keys.erase(file.key("rope.scaling.") + name);
  } else if (scaling == "absent" && original > 0 && file.has("rope.scaling_beta")) {
    // The first files of Ministral 3 lack their YaRN, which stretches the original context to the whole one.
    file.keys.set_string(file.key("rope.scaling.type"), "yarn");
    set_if_missing(file, "rope.scaling.factor",
                   static_cast<float>(file.count("context_length")) / static_cast<float>(original));
    set_if_missing(file, "rope.scaling.yarn_log_multiplier", 1);
  }
}

// Takes a matrix, a stack of them or a bias, as a tensor with a row for each output.
std::optional<Tensor> take_outputs(Header& file, const std::string& name) {
  const Tensor* found = file.find(name);
  const bool is_bias = name.ends_with(".bias");
  if (found == nullptr || (is_bias && format_of(found->type).block_weights != 1)) return std::nullopt;
  const Tensor tensor = *found;
  file.take(name);
  return is_bias ? reshaped(tensor, name, {1, tensor.rows() * tensor.width()}) : tensor;
}

// The outputs of the gate and of the other matrix take turns. In llama.cpp's tensor of this name they are two halves.
void split_gate_and_up(Header& file, const std::string& layer, const char* kind, size_t outputs_axis) {
  const std::string name = layer + "ffn_gate_up_exps" + kind;
  const Tensor* joint = file.find(name);
  if (joint == nullptr) return;
  std::vector<int64_t> shape = joint->shape;
  const std::optional<Tensor> rows = take_outputs(file, name);
  if (!rows || shape.size() != outputs_axis + 2 || shape[outputs_axis] % 2 != 0)
    fail(ErrorKind::bad_file, "tensor {} does not hold two equal parts for each expert", name);
  shape[outputs_axis] /= 2;
  file.put(reshaped(every_second_row(*rows, 0), layer + "ffn_gate_exps" + kind, shape));
  file.put(reshaped(every_second_row(*rows, 1), layer + "ffn_up_exps" + kind, shape));
}

void split_qkv(Header& file, const std::string& layer, const char* kind) {
  const std::optional<Tensor> rows = take_outputs(file, layer + "attn_qkv" + kind);
  if (!rows) return;
  const int64_t head = file.count("attention.key_length");
  const int64_t queries = head * file.count("attention.head_count"),
                keys = head * file.count("attention.head_count_kv");
  if (queries == 0 || keys == 0 || rows->rows() != queries + 2 * keys)
    fail(ErrorKind::bad_file, "tensor {} does not fit the model's heads", rows->name);
  int64_t first = 0;
  for (const auto& [name, count] : {std::pair("attn_q", queries), {"attn_k", keys}, {"attn_v", keys}}) {
    const Tensor part = rows->slice(std::exchange(first, first + count), count);
    file.put(reshaped(part, layer + name + kind, rows->name.ends_with(".bias") ? std::vector{count} : part.shape));
  }
}

void translate_gptoss(Header& file) {
  file.rename_architecture("gpt-oss");
  file.rename_in_layers({{"attn_out.weight", "attn_output.weight"},
                         {"attn_out.bias", "attn_output.bias"},
                         {"attn_sinks", "attn_sinks.weight"},
                         {"ffn_norm.weight", "post_attention_norm.weight"},
                         {"ffn_gate_up_exps", "ffn_gate_up_exps.weight"},
                         {"ffn_down_exps", "ffn_down_exps.weight"}});
  std::set<std::string> layers;
  for (const std::string& name : file.names("blk.")) layers.insert(name.substr(0, name.find('.', 4) + 1));
  for (const std::string& layer : layers) {
    split_qkv(file, layer, ".weight");
    split_qkv(file, layer, ".bias");
    split_gate_and_up(file, layer, ".weight", 1);
    split_gate_and_up(file, layer, ".bias", 0);
  }
  file.set("expert_feed_forward_length", file.count("feed_forward_length"));
  if (!file.has("rope.scaling.type")) file.keys.set_string(file.key("rope.scaling.type"), "yarn");
}

// It has the widths of a head under the names of the compressed cache's, and the reverse.
void translate_glm4moelite(Header& file) {
  file.rename_architecture("deepseek2");
  for (const char* name : {"expert_group_count", "expert_group_used_count"})
    file.set(name, std::max(file.count(name), 1));
  if (const Value::Integers* ends = file.keys.integers(tokenizer_keys::kEndIds); ends != nullptr && ends->size() == 3) {
    file.keys.set_u32("tokenizer.ggml.eot_token_id", static_cast<uint32_t>((*ends)[1]));
    file.keys.set_u32("tokenizer.ggml.eom_token_id", static_cast<uint32_t>((*ends)[2]));
  }
  if (!file.has("attention.key_length_mla")) return;  // the first files are in llama.cpp's older form, with attn_kv_b
  for (const std::string name : {"attention.key_length", "attention.value_length"}) {
    const int of_head = file.count(name);
    file.set(name, file.count(name + "_mla"));
    file.set(name + "_mla", of_head);
  }
  file.set("attention.head_count_kv", 1);
}

void translate_lfm2(Header& file) {
  file.rename_all("output_norm.", "token_embd_norm.");
  // The first files have the configuration's width, which the model cuts by a third.
  if (const Tensor* gate = file.find("blk.0.ffn_gate.weight")) file.set("feed_forward_length", gate->rows());
}

struct Translation {
  std::string_view architecture;  // in Ollama's file
  void (*translate)(Header& file);
  bool may_have_media = false;
  bool is_only_ollamas = false;  // the architecture's name
};

constexpr auto kTranslations = std::to_array<Translation>({
    {"gemma3", translate_gemma3, true},
    {"gemma4", translate_gemma4, true},
    {"glm4moelite", translate_glm4moelite, false, true},
    {"gptoss", translate_gptoss, false, true},
    {"lfm2", translate_lfm2},
    {"mistral3", translate_mistral3, true},
    {"nemotron_h", translate_nemotron},
    {"nemotron_h_moe", translate_nemotron},
    {"nemotron_h_omni", translate_nemotron, true, true},
    {"qwen35", translate_qwen35, true},
    {"qwen35moe", translate_qwen35, true},
});

// No other converter gives each token its id as its score, writes these keys, or leaves out Gemma 3's RoPE.
bool has_ollamas_keys(const Metadata& keys) {
  const auto& entries = keys.entries();
  if (entries.contains(tokenizer_keys::kMergeOrder)) return false;
  if (entries.contains("tokenizer.ggml.add_padding_token") || entries.contains("gemma3.rope.local.freq_base") ||
      (entries.contains("gemma3.block_count") && !entries.contains("gemma3.rope.freq_base")))
    return true;
  const auto entry = entries.find("tokenizer.ggml.scores");
  const auto* scores = entry == entries.end() ? nullptr : std::get_if<Value::Reals>(&entry->second.items);
  return scores != nullptr && scores->size() > 2 && (*scores)[1] == 1 && (*scores)[2] == 2;
}

// Ollama's first files of Llama 3 are older than the key.
void name_llama3_pre_tokenizer(const Header& file) {
  constexpr size_t kEndOfTurn = 128009;
  if (file.architecture() != "llama") return;
  const Value::Strings* tokens = file.keys.strings("tokenizer.ggml.tokens");
  if (tokens != nullptr && tokens->size() > kEndOfTurn && (*tokens)[kEndOfTurn] == "<|eot_id|>" &&
      file.keys.string("tokenizer.ggml.pre").value_or("default") == "default")
    file.keys.set_string("tokenizer.ggml.pre", "llama-bpe");
}

// Ollama's converter leaves out the groups of experts, as llama.cpp's once did. Of their 8, DeepSeek-V2 chooses within
// 3, and V3 and its successors within 4.
void add_deepseek_groups(Header& file) {
  if (file.architecture() != "deepseek2" || file.has("expert_group_count") || !file.has("expert_count")) return;
  const auto experts = file.count("expert_count");
  if (experts != 160 && experts != 256) return;
  file.set("expert_group_count", 8);
  file.set("expert_group_used_count", experts == 160 ? 3 : 4);
}

void add_missing_template(Metadata& keys) {
  if (!keys.string("tokenizer.chat_template").value_or("").empty()) return;
  if (std::optional<std::string> source = built_in_template(keys)) {
    keys.set_string("tokenizer.chat_template", std::move(*source));
    keys.set_flag(kHasBuiltInTemplate, true);
  }
}

}  // namespace

std::vector<Tensor> to_standard_form(Metadata& keys, std::vector<Tensor>& tensors) {
  Header file(keys, std::move(tensors));
  const auto* family = std::ranges::find(kTranslations, file.architecture(), &Translation::architecture);
  const bool is_known = family != kTranslations.end();
  if (is_known && family->may_have_media) {
    for (const char* start : kMediaTensors) file.set_aside(start);
  }
  if (has_ollamas_keys(keys) || !file.aside.empty() || (is_known && family->is_only_ollamas)) {
    if (is_known) family->translate(file);
    translate_vocabulary(file);
    add_missing_template(keys);
  }
  respell_keys(file);
  name_llama3_pre_tokenizer(file);
  add_deepseek_groups(file);
  tensors = file.tensors();
  return std::move(file.aside);
}

}  // namespace hunch::gguf::ollama
