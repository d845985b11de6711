#include "hub/tiny_model.h"

#include <fmt/core.h>

#include <random>

#include "support/files.h"

namespace hunch::test {

std::string json_text(const JsonObject& object) {
  std::string text;
  for (const auto& [key, value] : object) text += fmt::format("{}\"{}\":{}", text.empty() ? "" : ",", key, value);
  return '{' + text + '}';
}

TinyModel::TinyModel(int ffn_width) {
  config = {{"model_type", R"("llama")"},
            {"architectures", R"(["LlamaForCausalLM"])"},
            {"vocab_size", std::to_string(kVocabulary)},
            {"hidden_size", std::to_string(kWidth)},
            {"intermediate_size", std::to_string(ffn_width)},
            {"num_hidden_layers", "2"},
            {"num_attention_heads", "4"},
            {"num_key_value_heads", "2"},
            {"max_position_embeddings", "128"},
            {"rms_norm_eps", "1e-5"},
            {"rope_theta", "500000"},
            {"rope_scaling", "null"},
            {"tie_word_embeddings", "true"}};
  tokenizer = {{"model", R"({"type": "BPE", "vocab": {"a": 0, "b": 1, "ab": 2, "Ġ": 3, "Ġab": 4, "<s>": 5},
                             "merges": ["a b", ["Ġ", "ab"]]})"},
               {"added_tokens", R"([{"id": 5, "content": "<s>", "special": true},
                                    {"id": 6, "content": "</s>", "special": true},
                                    {"id": 7, "content": "<|end|>", "special": false},
                                    {"id": 8, "content": "<think>", "special": false}])"},
               {"pre_tokenizer", R"({"type": "ByteLevel", "add_prefix_space": false})"}};
  tokenizer_config = {
      {"bos_token", R"("<s>")"}, {"eos_token", R"({"content": "</s>"})"}, {"chat_template", R"("{{ messages }}")"}};

  add_tensor("model.embed_tokens.weight", {kVocabulary, kWidth});
  add_tensor("model.norm.weight", {kWidth});
  for (int layer = 0; layer < 2; ++layer) {
    const auto add = [&](const char* name, const std::vector<int64_t>& shape) {
      add_tensor(fmt::format("model.layers.{}.{}.weight", layer, name), shape);
    };
    add("input_layernorm", {kWidth});
    add("post_attention_layernorm", {kWidth});
    add("self_attn.q_proj", {4 * kHeadSize, kWidth});
    add("self_attn.k_proj", {2 * kHeadSize, kWidth});
    add("self_attn.v_proj", {2 * kHeadSize, kWidth});
    add("self_attn.o_proj", {kWidth, 4 * kHeadSize});
    add("mlp.gate_proj", {ffn_width, kWidth});
    add("mlp.up_proj", {ffn_width, kWidth});
    add("mlp.down_proj", {kWidth, ffn_width});
  }
}

void TinyModel::add_tensor(const std::string& name, const std::vector<int64_t>& shape) {
  std::seed_seq seed(name.begin(), name.end());
  std::mt19937 random(seed);
  int64_t count = 1;
  for (const int64_t extent : shape) count *= extent;
  std::vector<float> values(count);
  for (float& value : values) value = static_cast<float>(random() % 257) / 128 - 1;
  tensors[name] = {shape, values};
}

Files TinyModel::files() const {
  Files result = {{"config.json", json_text(config)},
                  {"tokenizer.json", json_text(tokenizer)},
                  {"tokenizer_config.json", json_text(tokenizer_config)}};
  if (!generation_config.empty()) result["generation_config.json"] = json_text(generation_config);

  const auto shard_name = [&](int shard) {
    return shards == 1 ? "model.safetensors" : fmt::format("model-{:05}-of-{:05}.safetensors", shard + 1, shards);
  };
  std::vector<JsonObject> headers(shards, {{"__metadata__", R"({"format": "pt"})"}});
  std::vector<std::string> data(shards);
  JsonObject weight_map;
  for (const auto& [name, tensor] : tensors) {
    const int shard = static_cast<int>(weight_map.size() % shards);
    weight_map[name] = '"' + shard_name(shard) + '"';
    const gguf::Format& format = gguf::format_of(tensor.holds_ids ? gguf::TensorType::i64 : dtype);
    const size_t begin = data[shard].size();
    data[shard].resize(begin + format.row_bytes(tensor.values.size()));
    format.encode(tensor.values, reinterpret_cast<std::byte*>(&data[shard][begin]));
    std::string shape;
    for (const int64_t extent : tensor.shape) shape += fmt::format("{}{}", shape.empty() ? "" : ",", extent);
    headers[shard][name] = fmt::format(R"({{"dtype": "{}", "shape": [{}], "data_offsets": [{}, {}]}})", format.name,
                                       shape, begin, data[shard].size());
  }
  for (int i = 0; i < shards; ++i) result[shard_name(i)] = safetensors_file(json_text(headers[i]), data[i]);
  if (shards > 1) result["model.safetensors.index.json"] = json_text({{"weight_map", json_text(weight_map)}});
  return result;
}

void TinyModel::save(const std::filesystem::path& folder) const {
  std::filesystem::remove_all(folder);
  std::filesystem::create_directories(folder);
  for (const auto& [name, bytes] : files()) write_file(folder / name, bytes);
}

std::string safetensors_file(std::string_view header, std::string_view data) {
  const uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length).append(header).append(data);
}

std::string contents(const std::filesystem::path& path) { return read_file(path, 1 << 24); }

std::vector<std::string> files_ending(const std::filesystem::path& folder, std::string_view suffix) {
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    if (!entry.is_directory() && entry.path().string().ends_with(suffix)) names.push_back(entry.path().filename());
  }
  return names;
}

}  // namespace hunch::test
