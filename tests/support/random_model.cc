#include "support/random_model.h"

#include <cmath>
#include <map>

#include "gguf/writer.h"
#include "support/random_blocks.h"
#include "text/tiny_vocabulary.h"

namespace hunch::test {
namespace {

void write_random_weights(const std::filesystem::path& path, const gguf::Metadata& metadata,
                          const std::vector<gguf::TensorInfo>& tensors, uint64_t seed) {
  Random random(seed);
  const bool is_assistant = metadata.string("general.architecture") == "gemma4-assistant";
  gguf::Writer writer(path, metadata, tensors);
  for (const gguf::TensorInfo& tensor : tensors) {
    if (tensor.type == gguf::TensorType::i64) {
      std::vector<float> ids(tensor.width());
      for (size_t i = 0; i < ids.size(); ++i) ids[i] = static_cast<float>(is_assistant ? ids.size() - 1 - i : 2 * i);
      writer.write_rows(ids);
      continue;
    }
    if (tensor.type == gguf::TensorType::i32) {  // experts, of which a row may name one twice
      std::vector<float> ids(tensor.rows() * tensor.width());
      for (float& id : ids) id = static_cast<float>(random.below(4));
      writer.write_rows(ids);
      continue;
    }
    const bool is_gain = tensor.shape.size() == 1;
    const float magnitude = is_gain ? 0.2f : 1.5f / std::sqrt(static_cast<float>(tensor.width()));
    if (gguf::format_of(tensor.type).encode == nullptr) {
      writer.write_bytes(random_blocks(random, tensor.type, tensor.rows() * tensor.width(), magnitude));
      continue;
    }
    std::vector<float> values = random.normals(tensor.rows() * tensor.width(), magnitude);
    const bool is_decay_rate = tensor.name.ends_with("ssm_a");
    for (float& value : values) value = is_decay_rate ? -std::abs(value) : value + (is_gain ? 1.0f : 0.0f);
    writer.write_rows(values);
  }
  writer.commit();
}

}  // namespace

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
  write_random_weights(path, metadata, tensors, seed);
}

void RandomDrafter::write(const std::filesystem::path& path) const {
  constexpr int kHeads = 4;
  constexpr int kHidden = 96;
  gguf::Metadata metadata;
  metadata.set_string("general.architecture", "dflash");
  metadata.set_u32("dflash.block_count", 2);
  metadata.set_u32("dflash.embedding_length", width);
  metadata.set_u32("dflash.attention.head_count", kHeads);
  metadata.set_u32("dflash.attention.head_count_kv", kHeads / 2);
  metadata.set_u32("dflash.attention.key_length", kHeadWidth);
  metadata.set_f32("dflash.attention.layer_norm_rms_epsilon", 1e-6f);
  metadata.set_u32("dflash.block_size", kBlock);
  metadata.set_u32("tokenizer.ggml.mask_token_id", kMask);
  std::vector<int64_t> following = taps;
  for (int64_t& layer : following) ++layer;
  metadata.set_i32s("dflash.target_layers", following);
  if (window > 0) {
    metadata.set_u32("dflash.attention.sliding_window", window);
    metadata.set_i32s("dflash.attention.sliding_window_pattern", {1, 0});
  }

  const gguf::TensorType f32 = gguf::TensorType::f32;
  std::vector<gguf::TensorInfo> tensors = {{"fc.weight", type, {std::ssize(taps) * width, width}},
                                           {"enc.output_norm.weight", f32, {width}},
                                           {"output_norm.weight", f32, {width}}};
  for (const std::string block : {"blk.0.", "blk.1."}) {
    tensors.insert(tensors.end(), {{block + "attn_norm.weight", f32, {width}},
                                   {block + "attn_q.weight", type, {width, kHeads * kHeadWidth}},
                                   {block + "attn_k.weight", type, {width, kHeads / 2 * kHeadWidth}},
                                   {block + "attn_v.weight", type, {width, kHeads / 2 * kHeadWidth}},
                                   {block + "attn_q_norm.weight", f32, {kHeadWidth}},
                                   {block + "attn_k_norm.weight", f32, {kHeadWidth}},
                                   {block + "attn_output.weight", type, {kHeads * kHeadWidth, width}},
                                   {block + "ffn_norm.weight", f32, {width}},
                                   {block + "ffn_gate.weight", type, {width, kHidden}},
                                   {block + "ffn_up.weight", type, {width, kHidden}},
                                   {block + "ffn_down.weight", type, {kHidden, width}}});
  }
  if (is_dflash2) {
    constexpr int kTaps = 3, kGroup = 16;
    metadata.set_u32("dflash.conv_kernel_size", kTaps);
    metadata.set_u32("dflash.conv_group_size", kGroup);
    metadata.set_u32("dflash.selector_top_k", 12);
    for (const std::string part : {"blk.0.attn", "blk.0.ffn", "blk.1.attn", "blk.1.ffn"}) {
      tensors.insert(tensors.end(), {{part + "_conv_base", f32, {width, kTaps, 2}},
                                     {part + "_conv_proj.weight", type, {width, 2 * kTaps * width / kGroup}}});
    }
    tensors.insert(tensors.end(), {{"selector_hidden.weight", type, {width, kRank}},
                                   {"selector_predecessor.weight", type, {kRank, RandomModel::kVocabulary}},
                                   {"selector_successor.weight", type, {kRank, RandomModel::kVocabulary}}});
  }
  if (is_dspark) {
    tensors.insert(tensors.end(), {{"d2t", gguf::TensorType::i64, {kShortVocabulary}},
                                   {"output.weight", type, {width, kShortVocabulary}},
                                   {"markov_w1.weight", type, {kRank, RandomModel::kVocabulary}},
                                   {"markov_w2.weight", type, {kRank, kShortVocabulary}},
                                   {"conf_proj.weight", type, {width + kRank, 1}},
                                   {"conf_proj.bias", f32, {1}}});
  }
  if (edit) edit(metadata, tensors);
  write_random_weights(path, metadata, tensors, 1);
}

void RandomEagle::write(const std::filesystem::path& path) const {
  constexpr int kWidth = 64, kKeys = 32, kHidden = 96, kTokens = 100;
  gguf::Metadata metadata;
  metadata.set_string("general.architecture", "eagle3");
  metadata.set_u32("eagle3.block_count", 1);
  metadata.set_u32("eagle3.embedding_length", kWidth);
  metadata.set_u32("eagle3.attention.head_count", 4);
  metadata.set_u32("eagle3.attention.head_count_kv", 2);
  metadata.set_f32("eagle3.attention.layer_norm_rms_epsilon", 1e-6f);
  metadata.set_i32s("eagle3.target_layers", inputs);
  std::vector<gguf::TensorInfo> tensors = {{"d2t", gguf::TensorType::i64, {kTokens}},
                                           {"fc.weight", type, {std::ssize(inputs) * kWidth, kWidth}},
                                           {"output.weight", type, {kWidth, kTokens}},
                                           {"blk.0.attn_q.weight", type, {2 * kWidth, kWidth}},
                                           {"blk.0.attn_k.weight", type, {2 * kWidth, kKeys}},
                                           {"blk.0.attn_v.weight", type, {2 * kWidth, kKeys}},
                                           {"blk.0.attn_output.weight", type, {kWidth, kWidth}},
                                           {"blk.0.ffn_gate.weight", type, {kWidth, kHidden}},
                                           {"blk.0.ffn_up.weight", type, {kWidth, kHidden}},
                                           {"blk.0.ffn_down.weight", type, {kHidden, kWidth}}};
  for (const std::string norm : {"blk.0.attn_norm", "blk.0.attn_norm_2", "blk.0.ffn_norm", "output_norm"})
    tensors.push_back({norm + ".weight", gguf::TensorType::f32, {kWidth}});
  if (edit) edit(metadata, tensors);
  write_random_weights(path, metadata, tensors, 1);
}

void RandomAssistant::write(const std::filesystem::path& path) const {
  constexpr int kBackbone = 64, kWidth = 32, kHeads = 4, kHidden = 96, kTokens = RandomModel::kVocabulary;
  gguf::Metadata metadata;
  metadata.set_string("general.architecture", "gemma4-assistant");
  metadata.set_f32("gemma4-assistant.attention.layer_norm_rms_epsilon", 1e-6f);
  for (const auto& [key, value] : std::map<std::string, int>{{"block_count", 2},
                                                             {"embedding_length", kWidth},
                                                             {"embedding_length_out", kBackbone},
                                                             {"attention.head_count", kHeads},
                                                             {"attention.key_length_swa", 16},
                                                             {"attention.key_length", 32},
                                                             {"attention.sliding_window", 21},
                                                             {"centroids_used", 2}})
    metadata.set_u32("gemma4-assistant." + key, value);
  const gguf::TensorType f32 = gguf::TensorType::f32;
  std::vector<gguf::TensorInfo> tensors = {{"nextn.pre_projection.weight", type, {2 * kBackbone, kWidth}},
                                           {"nextn.post_projection.weight", type, {kWidth, kBackbone}},
                                           {"output_norm.weight", f32, {kWidth}}};
  for (const auto& [block, head] : {std::pair<std::string, int>("blk.0.", 16), {"blk.1.", 32}}) {
    tensors.insert(tensors.end(), {{block + "attn_q.weight", type, {kWidth, kHeads * head}},
                                   {block + "attn_q_norm.weight", f32, {head}},
                                   {block + "attn_output.weight", type, {kHeads * head, kWidth}},
                                   {block + "ffn_gate.weight", type, {kWidth, kHidden}},
                                   {block + "ffn_up.weight", type, {kWidth, kHidden}},
                                   {block + "ffn_down.weight", type, {kHidden, kWidth}},
                                   {block + "layer_output_scale.weight", f32, {1}}});
    for (const char* norm : {"attn_norm", "post_attention_norm", "ffn_norm", "post_ffw_norm"})
      tensors.push_back({block + norm + ".weight", f32, {kWidth}});
  }
  if (has_centroids) {
    tensors.insert(tensors.end(), {{"d2t", gguf::TensorType::i64, {kTokens}},
                                   {"centroids.weight", type, {kWidth, kCentroids}},
                                   {"output_groups.weight", type, {kWidth, kTokens / kCentroids, kCentroids}}});
  } else {
    tensors.push_back({"token_embd.weight", type, {kWidth, kTokens}});
  }
  if (edit) edit(metadata, tensors);
  write_random_weights(path, metadata, tensors, 1);
}

void RandomVision::write(const std::filesystem::path& path) const {
  constexpr int kWidth = 96, kHeads = 4, kHidden = 160, kPatch = 4, kMerged = 4 * kWidth;
  const bool is_gemma4 = family == "gemma4", is_qwen = family == "qwen35";
  const int side = family == "smolvlm" ? 8 : 12;  // in patches
  gguf::Metadata metadata;
  metadata.set_string("general.architecture", "clip");
  const std::map<std::string, std::string> projectors = {
      {"smolvlm", "idefics3"}, {"gemma3", "gemma3"}, {"gemma4", "gemma4v"}, {"qwen35", "qwen3vl_merger"}};
  metadata.set_string("clip.projector_type", projectors.at(family));
  for (const auto& [key, value] : std::map<std::string, int>{{"block_count", 2},
                                                             {"embedding_length", kWidth},
                                                             {"attention.head_count", kHeads},
                                                             {"patch_size", kPatch},
                                                             {"image_size", side * kPatch},
                                                             {"projector.scale_factor", 2}})
    metadata.set_u32("clip.vision." + key, value);

  const gguf::TensorType f32 = gguf::TensorType::f32;
  std::vector<gguf::TensorInfo> tensors = {{"v.patch_embd.weight", f32, {kPatch, kPatch, 3, kWidth}}};
  const auto linear = [&](const std::string& name, int inputs, int outputs, bool has_bias) {
    tensors.push_back({name + ".weight", type, {inputs, outputs}});
    if (has_bias) tensors.push_back({name + ".bias", f32, {outputs}});
  };
  const auto norm = [&](const std::string& name, int width, bool has_bias) {
    tensors.push_back({name + ".weight", f32, {width}});
    if (has_bias) tensors.push_back({name + ".bias", f32, {width}});
  };
  for (const std::string block : {"v.blk.0.", "v.blk.1."}) {
    for (const char* name : {"ln1", "ln2"}) norm(block + name, kWidth, !is_gemma4);
    if (is_qwen) {
      linear(block + "attn_qkv", kWidth, 3 * kWidth, true);
    } else {
      for (const char* name : {"attn_q", "attn_k", "attn_v"}) linear(block + name, kWidth, kWidth, !is_gemma4);
    }
    linear(block + "attn_out", kWidth, kWidth, !is_gemma4);
    linear(block + "ffn_up", kWidth, kHidden, !is_gemma4);
    linear(block + "ffn_down", kHidden, kWidth, !is_gemma4);
    if (!is_gemma4) continue;
    linear(block + "ffn_gate", kWidth, kHidden, false);
    for (const char* name : {"attn_q_norm", "attn_k_norm"}) norm(block + name, kWidth / kHeads, false);
    for (const char* name : {"attn_post_norm", "ffn_post_norm"}) norm(block + name, kWidth, false);
  }
  if (is_gemma4) {
    tensors.insert(tensors.end(), {{"v.position_embd.weight", f32, {kWidth, 32, 2}},
                                   {"v.std_bias", f32, {kWidth}},
                                   {"v.std_scale", f32, {kWidth}}});
    linear("mm.input_projection", kWidth, text_width, false);
  } else {
    tensors.insert(tensors.end(), {{"v.position_embd.weight", f32, {kWidth, int64_t{side} * side}},
                                   {"v.patch_embd.bias", f32, {kWidth}}});
    norm("v.post_ln", kWidth, true);
  }
  if (is_qwen) {
    tensors.push_back({"v.patch_embd.weight.1", f32, {kPatch, kPatch, 3, kWidth}});
    linear("mm.0", kMerged, kMerged, true);
    linear("mm.2", kMerged, text_width, true);
  } else if (family == "gemma3") {
    norm("mm.soft_emb_norm", kWidth, false);
    tensors.push_back({"mm.input_projection.weight", f32, {text_width, kWidth}});
  } else if (!is_gemma4) {
    linear("mm.model.fc", kMerged, text_width, false);
  }
  write_random_weights(path, metadata, tensors, seed);
}

ImageTile random_tile(const ImageSettings& settings, uint64_t seed) {
  const bool is_free = settings.side == 0;
  ImageTile tile{is_free ? 7 * settings.cell : settings.side, is_free ? 5 * settings.cell : settings.side, {}};
  tile.rgb.resize(size_t{3} * tile.width * tile.height);
  Random random(seed);
  for (uint8_t& byte : tile.rgb) byte = static_cast<uint8_t>(random.below(256));
  return tile;
}

}  // namespace hunch::test
