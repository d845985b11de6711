// Ollama's form of Qwen3.5 and its successors.

#include <algorithm>
#include <array>

#include "base/error.h"
#include "gguf/computed.h"
#include "gguf/ollama/header.h"

namespace hunch::gguf::ollama {
namespace {

// Each layer has its count of key heads, which is 0 for a recurrent one.
void list_recurrent_layers(const Header& file) {
  const Value::Integers* kv_heads = file.list("attention.head_count_kv");
  if (kv_heads == nullptr || kv_heads->empty()) return;
  const int64_t most = std::ranges::max(*kv_heads);
  Value::Integers is_recurrent;
  for (const int64_t heads : *kv_heads) {
    if (heads != 0 && heads != most) return;
    is_recurrent.push_back(heads == 0 ? 1 : 0);
  }
  is_recurrent.resize(std::max<size_t>(is_recurrent.size(), std::min(file.count("block_count"), 1024)));
  file.keys.set(file.key("attention.recurrent_layers"), {ValueType::boolean, true, is_recurrent});
  file.set("attention.head_count_kv", most);
}

// The prediction head keeps the names of its checkpoint, and becomes the blocks after the last layer.
void move_prediction_head(Header& file) {
  const int layers = file.count("block_count");
  int blocks = 0;
  for (; !file.names(fmt::format("mtp.layers.{}.", blocks)).empty(); ++blocks) {
    const std::string layer = fmt::format("mtp.layers.{}.", blocks);
    file.stack_experts(layer, "mlp.experts");
    file.rename_all(layer, fmt::format("blk.{}.", layers + blocks));
  }
  if (blocks == 0) return;
  file.set("block_count", layers + blocks);
  file.set("nextn_predict_layers", blocks);

  // The converter adds 1 to the gains whose names end in "_norm.weight". Those of the head's layers do, and these not.
  constexpr auto kOutsideLayers = std::to_array<Renaming>({{"fc", "eh_proj"},
                                                           {"pre_fc_norm_embedding", "enorm"},
                                                           {"pre_fc_norm_hidden", "hnorm"},
                                                           {"norm", "shared_head_norm"},
                                                           {"shared_head.norm", "shared_head_norm"},
                                                           {"shared_head.head", "shared_head_head"},
                                                           {"embed_tokens", "embed_tokens"}});
  for (const auto& [from, to] : kOutsideLayers) {
    std::optional<Tensor> tensor = file.take(fmt::format("mtp.{}.weight", from));
    if (!tensor) continue;
    tensor->name = fmt::format("blk.{}.nextn.{}.weight", layers, to);
    file.put(to.ends_with("norm") ? plus_one(*tensor) : *tensor);
  }
}

}  // namespace

void translate_qwen35(Header& file) {
  file.rename_in_layers({{"ssm_dt", "ssm_dt.bias"}});
  if (file.count("nextn_predict_layers") > 0) {
    file.set_aside("mtp.");  // a head was added later, in the standard form
  } else {
    move_prediction_head(file);
  }
  list_recurrent_layers(file);
  if (const Value::Integers* three = file.list("rope.dimension_sections"); three != nullptr && three->size() == 3)
    file.keys.set_i32s(file.key("rope.dimension_sections"), {(*three)[0], (*three)[1], (*three)[2], 0});
}

}  // namespace hunch::gguf::ollama
