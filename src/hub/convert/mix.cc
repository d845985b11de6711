#include "hub/convert/mix.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "base/error.h"

namespace hunch::hub {
namespace {

using gguf::TensorType;

// -1 for a tensor outside the layers.
int layer_of(std::string_view name) {
  int16_t layer = -1;
  if (name.starts_with("blk.")) std::from_chars(name.data() + 4, name.data() + name.size(), layer);
  return layer;
}

}  // namespace

Mix::Recipe Mix::recipe_of(WeightType type) {
  switch (type) {
    case WeightType::q8_0:
      return {"Q8_0", 7, TensorType::q8_0};
    case WeightType::q4_0:
      return {"Q4_0", 2, TensorType::q4_0};
    case WeightType::f16:
      return {"F16", 1, TensorType::f16};
    case WeightType::bf16:
      return {"BF16", 32, TensorType::bf16};
    case WeightType::f32:
      return {"F32", 0, TensorType::f32};
    case WeightType::q4_k_m:
      return {"Q4_K_M", 15, TensorType::q4_k};
    case WeightType::q6_k:
      return {"Q6_K", 18, TensorType::q6_k};
  }
  fail(ErrorKind::invalid_argument, "unknown weight type {}", static_cast<int>(type));
}

Mix::Mix(WeightType type, const Plan& plan) : recipe_(recipe_of(type)) {
  for (const PlannedTensor& tensor : plan.tensors) {
    layers_ = std::max(layers_, layer_of(tensor.name) + 1);
    if (tensor.name == "output.weight") head_ = "output.weight";
  }
}

// The output matrix, and two matrices of the first and last eighths of the layers and of every third layer between.
bool Mix::is_sensitive(std::string_view name) const {
  constexpr std::array kEnds = {".attn_v.weight", ".attn_qkv.weight", ".ffn_down.weight", ".ffn_down_exps.weight"};
  if (std::ranges::none_of(kEnds, [&](const char* end) { return name.ends_with(end); })) return name == head_;
  const int layer = layer_of(name);
  return layer < layers_ / 8 || layer >= 7 * layers_ / 8 || (layer - layers_ / 8) % 3 == 2;
}

TensorType Mix::type_of(const PlannedTensor& tensor) const {
  if (tensor.is_kept || tensor.source.type == TensorType::i64 || tensor.source.type == TensorType::i32)
    return tensor.source.type;
  // These are small. A router's rounding would change which experts run.
  constexpr std::array kExact = {"norm.weight",
                                 ".bias",
                                 "ffn_gate_inp.weight",
                                 "ffn_gate_inp_shexp.weight",
                                 "conv1d.weight",
                                 "shortconv.conv.weight",
                                 "ssm_a",
                                 "ssm_d",
                                 "_fn.weight",
                                 "_ape.weight",
                                 "_conv_base",
                                 "position_embd.weight",
                                 "patch_embd.weight",
                                 "patch_embd.weight.1",
                                 "mm.input_projection.weight",
                                 "token_types.weight",
                                 "cls.weight",
                                 "cls.output.weight"};
  const auto has_end = [&](const char* end) { return tensor.name.ends_with(end); };
  if (tensor.source.shape.size() < 2 || std::ranges::any_of(kExact, has_end)) return TensorType::f32;
  // Experts that were trained in MXFP4 would only grow, or lose precision.
  if (tensor.source.type == TensorType::mxfp4 && has_end("_exps.weight")) return TensorType::mxfp4;
  const auto fits = [&](TensorType type) { return tensor.source.width() % gguf::format_of(type).block_weights == 0; };
  TensorType type = recipe_.usual == TensorType::q4_k && is_sensitive(tensor.name) ? TensorType::q6_k : recipe_.usual;
  if (type == TensorType::q4_k && !fits(type)) type = TensorType::q5_0;
  if (type == TensorType::q6_k && !fits(type)) type = TensorType::q8_0;
  return fits(type) ? type : TensorType::f16;
}

}  // namespace hunch::hub
