// Ollama's form of Nemotron-H and its successors.

#include <algorithm>

#include "base/error.h"
#include "gguf/ollama/header.h"

namespace hunch::gguf::ollama {
namespace {

// The checkpoint's prediction head is a layer of attention and one of experts, which llama.cpp has in one block.
void join_prediction_head(Header& file) {
  if (file.find("mtp.layers.0.attn_q.weight") == nullptr ||
      file.find("mtp.layers.1.final_layernorm.weight") == nullptr || file.count("nextn_predict_layers") > 0)
    return;
  const int layers = file.count("block_count");
  const std::string block = fmt::format("blk.{}.", layers);
  for (const std::string name : {"enorm.", "hnorm.", "eh_proj."})
    file.rename_all("mtp.layers.0." + name, fmt::format("{}nextn.{}", block, name));
  file.rename_all("mtp.layers.1.attn_norm.", block + "post_attention_norm.");
  file.rename_all("mtp.layers.1.final_layernorm.", block + "nextn.shared_head_norm.");
  file.stack_experts("mtp.layers.1.", "mixer.experts");
  for (const char* layer : {"mtp.layers.0.", "mtp.layers.1."}) file.rename_all(layer, block);

  file.set("block_count", layers + 1);
  file.set("nextn_predict_layers", 1);
  for (const char* name : {"attention.head_count_kv", "feed_forward_length"}) {  // 0 for a layer of another kind
    const Value::Integers* by_layer = file.list(name);
    if (by_layer == nullptr || by_layer->empty()) continue;
    Value::Integers by_block = *by_layer;
    by_block.push_back(std::ranges::max(*by_layer));
    file.keys.set_i32s(file.key(name), std::move(by_block));
  }
}

}  // namespace

void translate_nemotron(Header& file) {
  if (file.architecture() == "nemotron_h_omni")
    file.rename_architecture(file.count("expert_count") > 0 ? "nemotron_h_moe" : "nemotron_h");
  join_prediction_head(file);
  file.set_aside("mtp.");  // a head of another shape, on which no reply depends
  for (const std::string& name : file.names("blk.", ".ffn_latent_in.weight"))
    file.set("moe_latent_size", file.find(name)->rows());
  file.rename_in_layers(
      {{"ffn_latent_in.weight", "ffn_latent_down.weight"}, {"ffn_latent_out.weight", "ffn_latent_up.weight"}});
}

}  // namespace hunch::gguf::ollama
