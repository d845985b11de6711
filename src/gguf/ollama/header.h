#pragma once

#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "gguf/reader.h"

namespace hunch::gguf::ollama {

using Renaming = std::pair<std::string_view, std::string_view>;  // from Ollama's name to llama.cpp's

// A file's keys and tensors while they are translated. Names of keys are given without the architecture's.
class Header {
 public:
  Header(Metadata& all_keys, std::vector<Tensor> tensors);

  const std::string& architecture() const { return architecture_; }
  void rename_architecture(std::string_view name);

  std::string key(std::string_view name) const { return architecture_ + "." + std::string(name); }
  bool has(std::string_view name) const { return keys.entries().contains(key(name)); }
  // 0 if it is absent.
  int count(std::string_view name) const { return keys.bounded(key(name), 0, 1 << 24, 0); }
  // Null if it is absent, or one number for all layers.
  const Value::Integers* list(std::string_view name) const;
  void set(std::string_view name, int64_t value) const { keys.set_u32(key(name), static_cast<uint32_t>(value)); }

  const Tensor* find(std::string_view name) const;
  std::optional<Tensor> take(std::string_view name);
  // Throws if there is one of its name.
  void put(Tensor tensor);
  std::vector<std::string> names(std::string_view start = "", std::string_view end = "") const;
  // Replaces the start of the names that have it.
  void rename_all(std::string_view start, std::string_view new_start);
  // Joins the matrices that a layer has for each expert, such as `experts`.0.up_proj.weight, into ffn_up_exps.weight.
  void stack_experts(const std::string& layer, std::string_view experts);
  // Of those in any layer, by what follows "blk.N.".
  void rename_in_layers(std::initializer_list<Renaming> renamings);
  void set_aside(std::string_view start);

  // In the order of the file, and then in that of `put`.
  std::vector<Tensor> tensors() const;

  Metadata& keys;
  std::vector<Tensor> aside;

 private:
  std::string architecture_;
  std::vector<Tensor> tensors_;  // those that were taken too
  std::map<std::string, size_t, std::less<>> by_name_;
};

// The parts of the translation.
void translate_vocabulary(Header& file);
void translate_nemotron(Header& file);
void translate_qwen35(Header& file);

}  // namespace hunch::gguf::ollama
