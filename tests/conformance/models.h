#pragma once

// What the tests of whole models share.

#include "conformance/backends.h"

namespace hunch::test {

// With f32 weights and all experts in use. Random layers can magnify the rounding of narrower types enough to hide a
// fault, and it could choose other experts. The tests of ops cover both.
inline RandomModel smooth(RandomModel model) {
  model.edit = [edit = model.edit](gguf::Metadata& keys, std::vector<gguf::TensorInfo>& tensors) {
    if (edit) edit(keys, tensors);
    const std::string architecture(keys.string("general.architecture").value_or(""));
    // With random keys, a DeltaNet head's first outputs can nearly cancel, and its norm would blow their rounding up.
    if (architecture.starts_with("qwen35")) keys.set_f32(architecture + ".attention.layer_norm_rms_epsilon", 1e-4f);
    for (gguf::TensorInfo& tensor : tensors) {
      if (tensor.type != TensorType::i32) tensor.type = TensorType::f32;
      const bool may_use_all =
          architecture != "deepseek2" && architecture != "deepseek4";  // not with groups or a table
      if (tensor.shape.size() == 3 && may_use_all) keys.set_u32(architecture + ".expert_used_count", tensor.shape[2]);
    }
  };
  return model;
}

// Each of a layer's products is a source of error, and so are the two of attention, and all the rest as one.
inline Agreement agreement_for(const std::string& backend, const Graph& graph) {
  int sources = 1;
  int64_t widest = 0;
  for (const auto& [tensor, share] : graph.tensors()) {
    sources += tensor.rows() > 1 && share > 0 ? 1 : 0;
    widest = std::max(widest, tensor.width());
  }
  return agreement(backend, half_error(static_cast<int>(widest)),
                   sources + 2 * static_cast<int>(graph.caches().size()));
}

}  // namespace hunch::test
