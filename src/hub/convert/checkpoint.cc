#include "hub/convert/checkpoint.h"

#include <utility>

#include "base/error.h"
#include "hub/convert/dequantize.h"
#include "hub/convert/safetensors.h"
#include "hub/model_folder.h"

namespace hunch::hub {
namespace {

// Outermost first, as the checkpoint's users know it.
std::string shape_text(const std::vector<int64_t>& shape) {
  std::string text;
  for (size_t axis = shape.size(); axis-- > 0;) text += fmt::format("{}{}", shape[axis], axis > 0 ? "x" : "");
  return text;
}

}  // namespace

std::string plain_name(std::string name) {
  constexpr std::string_view kWrapper = "language_model.";
  for (const std::string_view start : {"", "model."}) {
    if (name.starts_with(fmt::format("{}{}", start, kWrapper))) name.erase(start.size(), kWrapper.size());
  }
  if (constexpr std::string_view kSmolVlms = "model.text_model."; name.starts_with(kSmolVlms))
    name.replace(0, kSmolVlms.size(), "model.");
  // Versions of transformers name an image encoder's tensors with and without these.
  if (modality_of(name) != Modality::images) return name;
  if (constexpr std::string_view kModel = "model."; name.starts_with(kModel)) name.erase(0, kModel.size());
  if (constexpr std::string_view kSiglip = "vision_tower.vision_model."; name.starts_with(kSiglip))
    name.replace(0, kSiglip.size(), "vision_tower.");
  return name;
}

Checkpoint::Checkpoint(std::filesystem::path folder, Shards shards, Modality modality)
    : folder_(std::move(folder)), modality_(modality) {
  for (const std::string& name : shards.empty() ? weight_files(folder_) : std::vector<std::string>())
    shards.push_back(std::make_shared<const InputFile>(folder_ / name));
  if (shards.empty()) fail(ErrorKind::not_found, "{} has no {} and no index of shards", folder_.string(), kWeightsFile);
  for (const auto& shard : shards) {
    for (const gguf::Tensor& tensor : read_safetensors(shard, modality)) {
      if (!tensors_.emplace(plain_name(tensor.name), tensor).second) {
        fail(ErrorKind::bad_file, "{} repeats the tensor {} of another shard", shard->path().string(), tensor.name);
      }
    }
  }
  apply_scales(tensors_);
  for (const auto& [name, tensor] : tensors_) {
    const bool is_gpt_oss_part = name.ends_with("_proj_blocks") || name.ends_with("_proj_scales");
    if (tensor.type == gguf::TensorType::bytes && !is_gpt_oss_part)
      fail(ErrorKind::unsupported, "{} stores {} as integers; hunch converts floats", tensor.path, name);
  }
}

void Checkpoint::discard_all(std::string_view start) {
  std::erase_if(tensors_, [&](const auto& entry) { return entry.first.starts_with(start); });
}

void Checkpoint::rename(std::string_view start, std::string_view new_start) {
  for (auto& [name, tensor] : std::exchange(tensors_, {})) {
    const std::string own = name.starts_with(start) ? fmt::format("{}{}", new_start, name.substr(start.size())) : name;
    if (!tensors_.emplace(own, std::move(tensor)).second)
      fail(ErrorKind::bad_file, "{} has the tensor {} under two names", folder_.string(), own);
  }
}

void Checkpoint::apply(const Changes& changes) {
  for (const auto& [from, to] : {std::pair(kEmbeddingTensor, kHeadTensor), {kHeadTensor, kEmbeddingTensor}}) {
    if (changes.changes_a_table() && has(from)) tensors_.emplace(to, tensors_.at(from));  // if they were tied
  }
  for (const auto& [name, change] : changes.tensors) {
    if (modality_of(name) != modality_) continue;
    if (!has(name)) changes.fail_for_lack_of(name);
    tensors_.at(name) = change.applied_to(tensors_.at(name));
  }
}

Source Checkpoint::take(const std::string& name) {
  auto node = tensors_.extract(name);
  if (node.empty()) fail(ErrorKind::bad_file, "{} lacks the tensor {}", folder_.string(), name);
  return std::move(node.mapped());
}

Source Checkpoint::take(const std::string& name, const std::vector<int64_t>& shape) {
  Source tensor = take(name);
  if (tensor.shape != shape) {
    fail(ErrorKind::bad_file, "{}: tensor {} is {}, but {} implies {}", folder_.string(), name,
         shape_text(tensor.shape), kConfigFile, shape_text(shape));
  }
  return tensor;
}

void Checkpoint::expect_empty() const {
  if (tensors_.empty()) return;
  fail(ErrorKind::unsupported, "{} has the tensor {}, for which its architecture has no place", folder_.string(),
       tensors_.begin()->first);
}

}  // namespace hunch::hub
