#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "gguf/reader.h"

namespace hunch::test {

using Files = std::map<std::string, std::string>;       // contents by name
using JsonObject = std::map<std::string, std::string>;  // values as JSON text

std::string json_text(const JsonObject& object);

struct TinyTensor {
  std::vector<int64_t> shape;  // outermost first
  std::vector<float> values;
  bool holds_ids = false;
};

// A valid two-layer llama checkpoint, open to changes. Its weights are exact in F16 and in BF16.
struct TinyModel {
  static constexpr int kVocabulary = 10;
  static constexpr int kWidth = 32;
  static constexpr int kHeadSize = 8;

  explicit TinyModel(int ffn_width = 64);

  void add_tensor(const std::string& name, const std::vector<int64_t>& shape);
  Files files() const;
  void save(const std::filesystem::path& folder) const;

  JsonObject config;
  JsonObject tokenizer;
  JsonObject tokenizer_config;
  JsonObject generation_config;
  std::map<std::string, TinyTensor> tensors;
  gguf::TensorType dtype = gguf::TensorType::bf16;
  int shards = 1;
};

std::string safetensors_file(std::string_view header, std::string_view data);

std::string contents(const std::filesystem::path& path);

// The names of the files below `folder` that end in `suffix`.
std::vector<std::string> files_ending(const std::filesystem::path& folder, std::string_view suffix);

}  // namespace hunch::test
