#include "support/random_model.h"

#include <cmath>

#include "gguf/writer.h"
#include "support/random_blocks.h"
#include "text/tiny_vocabulary.h"

namespace hunch::test {

void RandomModel::write(const std::filesystem::path& path) const {
  using text::TokenType;
  gguf::Metadata metadata =
      tiny_vocabulary("smollm", {}, {{"<|im_start|>", TokenType::control}, {"<|im_end|>", TokenType::control}});
  metadata.set_u32("tokenizer.ggml.eos_token_id", kVocabulary - 1);
  metadata.set_string(
      "tokenizer.chat_template",
      "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>{% endfor %}<|im_start|>");
  metadata.set_string("general.architecture", "llama");
  metadata.set_u32("llama.block_count", layers);
  metadata.set_u32("llama.embedding_length", width);
  metadata.set_u32("llama.context_length", context);
  metadata.set_u32("llama.attention.head_count", heads);
  metadata.set_u32("llama.attention.head_count_kv", kv_heads);
  metadata.set_f32("llama.attention.layer_norm_rms_epsilon", 1e-5f);

  std::vector<gguf::TensorInfo> tensors;
  const auto matrix = [&](const std::string& name, int inputs, int outputs) {
    tensors.push_back({name + ".weight", type, {inputs, outputs}});
  };
  const auto gain = [&](const std::string& name) {
    tensors.push_back({name + ".weight", gguf::TensorType::f32, {width}});
  };
  matrix("token_embd", width, kVocabulary);
  gain("output_norm");
  if (!tied) matrix("output", width, kVocabulary);
  for (int layer = 0; layer < layers; ++layer) {
    const std::string block = "blk." + std::to_string(layer) + ".";
    gain(block + "attn_norm");
    matrix(block + "attn_q", width, width);
    matrix(block + "attn_k", width, width / heads * kv_heads);
    matrix(block + "attn_v", width, width / heads * kv_heads);
    matrix(block + "attn_output", width, width);
    gain(block + "ffn_norm");
    matrix(block + "ffn_gate", width, hidden);
    matrix(block + "ffn_up", width, hidden);
    matrix(block + "ffn_down", hidden, width);
  }
  if (edit) edit(metadata, tensors);

  Random random(seed);
  gguf::Writer writer(path, metadata, tensors);
  for (const gguf::TensorInfo& tensor : tensors) {
    const bool is_gain = tensor.shape.size() == 1;
    const float magnitude = is_gain ? 0.2f : 1.5f / std::sqrt(static_cast<float>(tensor.width()));
    if (gguf::format_of(tensor.type).encode == nullptr) {
      writer.write_bytes(random_blocks(random, tensor.type, tensor.rows() * tensor.width(), magnitude));
      continue;
    }
    std::vector<float> values = random.normals(tensor.rows() * tensor.width(), magnitude);
    for (float& value : values) value += is_gain ? 1 : 0;
    writer.write_rows(values);
  }
  writer.commit();
}

}  // namespace hunch::test
