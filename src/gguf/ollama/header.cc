#include "gguf/ollama/header.h"

#include "base/error.h"
#include "gguf/computed.h"

namespace hunch::gguf::ollama {

Header::Header(Metadata& all_keys, std::vector<Tensor> tensors)
    : keys(all_keys), architecture_(keys.string("general.architecture").value_or("")) {
  for (Tensor& tensor : tensors) put(std::move(tensor));
}

void Header::rename_architecture(std::string_view name) {
  const std::string prefix = key("");
  std::vector<std::pair<std::string, Value>> own;
  for (const auto& entry : keys.entries()) {
    if (entry.first.starts_with(prefix)) own.emplace_back(entry);
  }
  architecture_ = name;
  keys.set_string("general.architecture", architecture_);
  for (auto& [old, value] : own) {
    keys.erase(old);
    keys.set(key(old.substr(prefix.size())), std::move(value));
  }
}

const Value::Integers* Header::list(std::string_view name) const {
  const auto entry = keys.entries().find(key(name));
  return entry != keys.entries().end() && entry->second.is_array ? keys.integers(entry->first) : nullptr;
}

const Tensor* Header::find(std::string_view name) const {
  const auto entry = by_name_.find(name);
  return entry == by_name_.end() ? nullptr : &tensors_[entry->second];
}

std::optional<Tensor> Header::take(std::string_view name) {
  const auto entry = by_name_.find(name);
  if (entry == by_name_.end()) return std::nullopt;
  return tensors_[by_name_.extract(entry).mapped()];
}

void Header::put(Tensor tensor) {
  if (!by_name_.emplace(tensor.name, tensors_.size()).second) {
    fail(ErrorKind::bad_file, "{} is damaged: it has the tensor {} under two names", tensor.file->path().string(),
         tensor.name);
  }
  tensors_.push_back(std::move(tensor));
}

std::vector<std::string> Header::names(std::string_view start, std::string_view end) const {
  std::vector<std::string> found;
  for (auto at = by_name_.lower_bound(start); at != by_name_.end() && at->first.starts_with(start); ++at) {
    if (at->first.ends_with(end)) found.push_back(at->first);
  }
  return found;
}

void Header::rename_all(std::string_view start, std::string_view new_start) {
  for (const std::string& name : names(start)) {
    Tensor tensor = tensors_[by_name_.extract(name).mapped()];
    tensor.name.replace(0, start.size(), new_start);
    put(std::move(tensor));
  }
}

void Header::stack_experts(const std::string& layer, std::string_view experts) {
  for (const char* part : {"gate", "up", "down"}) {
    std::vector<Tensor> matrices;
    while (auto matrix = take(fmt::format("{}{}.{}.{}_proj.weight", layer, experts, matrices.size(), part))) {
      if (!matrices.empty() && (matrix->type != matrices[0].type || matrix->shape != matrices[0].shape))
        fail(ErrorKind::unsupported, "tensor {} differs from the other experts in its type or shape", matrix->name);
      matrices.push_back(std::move(*matrix));
    }
    if (matrices.empty()) continue;
    matrices[0].name = fmt::format("{}ffn_{}_exps.weight", layer, part);
    put(stacked(std::move(matrices)));
  }
}

void Header::rename_in_layers(std::initializer_list<Renaming> renamings) {
  constexpr std::string_view kLayer = "blk.";
  for (const std::string& name : names(kLayer)) {
    const size_t own = name.find('.', kLayer.size()) + 1;
    for (const auto& [from, to] : renamings) {
      std::optional<Tensor> tensor = std::string_view(name).substr(own) == from ? take(name) : std::nullopt;
      if (!tensor) continue;
      tensor->name = name.substr(0, own).append(to);
      put(std::move(*tensor));
    }
  }
}

void Header::set_aside(std::string_view start) {
  for (const std::string& name : names(start)) aside.push_back(tensors_[by_name_.extract(name).mapped()]);
}

std::vector<Tensor> Header::tensors() const {
  std::vector<Tensor> kept;
  for (const Tensor& tensor : tensors_) {
    if (find(tensor.name) == &tensor) kept.push_back(tensor);
  }
  return kept;
}

}  // namespace hunch::gguf::ollama
