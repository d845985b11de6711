#pragma once

#include <fmt/format.h>

#include <algorithm>

#include "support/families.h"

namespace hunch::test::surgery {

using gguf::TensorType;

inline constexpr int kWidth = 64;
inline constexpr int kQueryHeads = 4;
inline constexpr int kHead = kWidth / kQueryHeads;
inline constexpr int kKeys = 2 * kHead;
inline constexpr int kFfnWidth = 96;
inline constexpr int kExperts = 6;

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
  void list(const std::string& key, std::vector<int64_t> values) {
    metadata_.set_i32s(prefix_ + key, std::move(values));
  }
  void flag(const std::string& key, bool value) { metadata_.set_flag(prefix_ + key, value); }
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
  void all() { only({0, 1, 2, 3, 4, 5}); }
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

  void remove_attention() { remove({"attn_q", "attn_k", "attn_v", "attn_output"}); }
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

}  // namespace hunch::test::surgery
