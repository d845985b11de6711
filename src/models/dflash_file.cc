#include "models/dflash_file.h"

#include <array>
#include <cmath>
#include <set>

#include "base/error.h"
#include "models/drafter_file.h"
#include "models/rope.h"
#include "models/weights.h"

namespace hunch {
namespace {

constexpr int kMaxLayers = 1024;
constexpr int kMaxCandidates = 1024;

constexpr std::array<std::pair<std::string_view, std::string_view>, 8> kOtherNames = {{
    {"dflash.fc.weight", "fc.weight"},
    {"dflash_fc.weight", "fc.weight"},
    {"dflash.hidden_norm.weight", "enc.output_norm.weight"},
    {"dflash_hidden_norm.weight", "enc.output_norm.weight"},
    {"dflash.dspark.markov.w1", "markov_w1.weight"},
    {"dflash.dspark.markov.w2", "markov_w2.weight"},
    {"dflash.dspark.confidence.weight", "conf_proj.weight"},
    {"dflash.dspark.confidence.bias", "conf_proj.bias"},
}};

void refuse_settings(const gguf::Metadata& keys, const std::string& prefix) {
  constexpr int kVersion = 1;  // of the files that hunch trains
  if (const int64_t version = keys.integer("hunch.drafter_version").value_or(kVersion); version > kVersion)
    fail(ErrorKind::unsupported, "the drafter has format version {}, and needs a later hunch", version);
  // Each with the value that, like 0, changes nothing.
  const std::map<std::string, double> neutral = {
      {"attention.scale", 0},
      {"attention.value_scale", 1},
      {"dflash.backbone_rotary_base", keys.real(prefix + "rope.freq_base").value_or(0)}};
  for (const auto& [key, harmless] : neutral) {
    if (const double value = keys.real(prefix + key).value_or(0); value != 0 && value != harmless)
      fail(ErrorKind::unsupported, "the drafter's {} is not supported", key);
  }
  if (const auto activation = keys.string(prefix + "hidden_activation"); activation.value_or("silu") != "silu")
    fail(ErrorKind::unsupported, "the drafter's activation '{}' is not supported", activation.value_or(""));
}

// llama.cpp writes 0 for none.
float read_scale(const gguf::Metadata& keys, const std::string& key, float none = 1) {
  const double scale = keys.real(key).value_or(0);
  if (!(scale >= 0 && scale <= 1e6))
    fail(ErrorKind::bad_file, "the drafter's {} is {}, which is out of range", key, scale);
  return scale == 0 ? none : static_cast<float>(scale);
}

}  // namespace

DFlashFile::DFlashFile(const gguf::Reader& source) : file(source) {
  const gguf::Metadata& keys = file.metadata();
  const std::string architecture(keys.string("general.architecture").value_or(""));
  if (drafter_kind(file) != DrafterKind::block)
    fail(ErrorKind::invalid_argument, "the file is no block drafter: its architecture is '{}'", architecture);
  const bool is_llama_cpp = architecture == "dflash";
  const std::string prefix = architecture + ".";
  const std::string own = is_llama_cpp ? prefix : prefix + "dflash.";
  refuse_settings(keys, prefix);

  width = keys.bounded(prefix + "embedding_length", 1, 1 << 17);
  heads = keys.bounded(prefix + "attention.head_count", 1, 1024);
  kv_heads = keys.bounded(prefix + "attention.head_count_kv", 1, heads, heads);
  epsilon = read_epsilon(keys, architecture);
  Keys rope_keys(keys, architecture);
  rope = read_rope(file, rope_keys, keys.bounded(prefix + "attention.key_length", 2, 1024, width / heads));
  rope.pairs_halves = keys.flag(prefix + "rope.pairs_halves").value_or(true);
  read_reaches(prefix, is_llama_cpp);
  name_tensors();

  predicts_next = keys.flag(own + "sample_from_anchor").value_or(find("markov_w1.weight") != nullptr);
  block_size = keys.bounded(own + "block_size", predicts_next ? 1 : 2, kMaxBlock, 16);
  mask = keys.bounded(is_llama_cpp ? "tokenizer.ggml.mask_token_id" : own + "mask_token_id", 0, INT32_MAX);
  embedding_scale = read_scale(keys, prefix + "embedding_scale");
  scales_as_target = keys.flag(prefix + "scales_as_target").value_or(false);
  logit_scale = read_scale(keys, prefix + "logit_scale");
  logit_limit = read_scale(keys, prefix + "final_logit_softcapping", 0);
  if (logit_limit > 0 && find("markov_w1.weight") != nullptr)
    fail(ErrorKind::unsupported, "the drafter's final_logit_softcapping is not supported with a Markov head");
  convolution_taps = keys.bounded(own + "conv_kernel_size", 0, kMaxBlock, 0);
  if (convolution_taps > 0) convolution_group = keys.bounded(own + "conv_group_size", 1, width);
  if (convolution_taps > 0 && width % convolution_group != 0)
    fail(ErrorKind::bad_file, "the drafter's {} channels form no whole groups of {}", width, convolution_group);
  if (find("selector_hidden.weight") != nullptr) candidates = keys.bounded(own + "selector_top_k", 1, kMaxCandidates);
  refuse_unknown_tensors();
  if (const gguf::Value::Integers* listed =
          keys.integers(own + (is_llama_cpp ? "target_layers" : "target_layer_ids"))) {
    // llama.cpp names the layer that a tap goes into.
    for (const int64_t layer : *listed)
      taps_.push_back(static_cast<int>(std::clamp<int64_t>(layer, -1, INT32_MAX)) - (is_llama_cpp ? 1 : 0));
  }
}

// In llama.cpp's dialect one key decides for all layers. The others keep sliding layers causal whatever it says.
void DFlashFile::read_reaches(const std::string& prefix, bool is_llama_cpp) {
  const gguf::Metadata& keys = file.metadata();
  const int layers = keys.bounded(prefix + "block_count", 1, kMaxLayers);
  const int window = keys.bounded(prefix + "attention.sliding_window", 0, INT32_MAX, 0);
  const gguf::Value::Integers* pattern =
      window > 0 ? keys.integers(prefix + "attention.sliding_window_pattern") : nullptr;
  if (pattern != nullptr && pattern->size() != layers)
    fail(ErrorKind::bad_file, "the drafter has {} layers, and a window pattern for {}", layers, pattern->size());
  const bool sliding_is_causal = keys.flag(prefix + "attention.sliding_causal").value_or(!is_llama_cpp);
  for (int layer = 0; layer < layers; ++layer) {
    const bool slides = window > 0 && (pattern == nullptr || (*pattern)[layer] != 0);
    const bool is_causal = keys.flag(prefix + "attention.causal").value_or(false) || (slides && sliding_is_causal);
    reaches.push_back({.window = slides ? window : 0, .sees_block = !is_causal});
  }
}

void DFlashFile::name_tensors() {
  for (const gguf::Tensor& tensor : file.tensors()) {
    const auto* other = std::ranges::find(kOtherNames, tensor.name, [](const auto& names) { return names.first; });
    if (!tensors_.emplace(other == kOtherNames.end() ? tensor.name : other->second, &tensor).second)
      fail(ErrorKind::bad_file, "the drafter has the tensor {} under two names", tensor.name);
  }
}

void DFlashFile::refuse_unknown_tensors() const {
  std::set<std::string> known = {"fc.weight",         "enc.output_norm.weight", "output_norm.weight",
                                 "token_embd.weight", "output.weight",          "rope_freqs.weight"};
  if (candidates > 0) {
    known.insert({"selector_hidden.weight", "selector_predecessor.weight", "selector_successor.weight"});
  } else {
    known.emplace(gguf::kTokenIds);
    if (find("markov_w1.weight") != nullptr) known.insert({"markov_w1.weight", "markov_w2.weight", "conf_proj.weight"});
  }
  if (find("conf_proj.weight") != nullptr) known.insert("conf_proj.bias");
  for (size_t layer = 0; layer < reaches.size(); ++layer) {
    for (const char* name : {"attn_norm", "attn_q", "attn_k", "attn_v", "attn_q_norm", "attn_k_norm", "attn_output",
                             "ffn_norm", "ffn_gate", "ffn_up", "ffn_down"})
      known.insert(fmt::format("blk.{}.{}.weight", layer, name));
    for (const char* name : {"attn_conv_base", "attn_conv_proj.weight", "ffn_conv_base", "ffn_conv_proj.weight"}) {
      if (convolution_taps > 0) known.insert(fmt::format("blk.{}.{}", layer, name));
    }
  }
  for (const auto& [name, tensor] : tensors_) {
    if (!known.contains(name)) refuse_drafter_tensor(tensor->name);
  }
}

const gguf::Tensor* DFlashFile::find(std::string_view name) const {
  const auto entry = tensors_.find(name);
  return entry == tensors_.end() ? nullptr : entry->second;
}

const gguf::Tensor& DFlashFile::operator[](std::string_view name) const {
  const gguf::Tensor* tensor = find(name);
  if (tensor == nullptr) fail(ErrorKind::bad_file, "the drafter lacks the tensor {}", name);
  return *tensor;
}

Taps DFlashFile::taps(int target_layers) const {
  if (!taps_.empty()) return taps_;
  const auto count = static_cast<int>(std::min<int64_t>((*this)["fc.weight"].width() / width, kMaxTaps + 1));
  if (count <= 1) return {target_layers / 2};
  Taps spread(count);
  // Halves go to the even layer, as in the Python that chose them.
  for (int i = 0; i < count; ++i)
    spread[i] = static_cast<int>(std::nearbyint(1 + i * (target_layers - 4.0) / (count - 1)));
  return spread;
}

}  // namespace hunch
