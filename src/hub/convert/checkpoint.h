#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "hub/convert/adapter.h"
#include "hub/convert/safetensors.h"

namespace hunch::hub {

inline constexpr const char* kEmbeddingTensor = "model.embed_tokens.weight";
inline constexpr const char* kHeadTensor = "lm_head.weight";

// A multimodal checkpoint wraps its text model, in one of three ways. This is the name without that.
std::string plain_name(std::string name);

// The tensors of a safetensors folder, which an architecture takes out one by one. Opening reads only the headers, and
// checks that every tensor lies within its file. Shapes are innermost first, as in GGUF. Not thread-safe.
class Checkpoint {
 public:
  using Shards = std::vector<std::shared_ptr<const InputFile>>;

  // `shards`, if there are any, stand in for the folder's own weights.
  explicit Checkpoint(std::filesystem::path folder, Shards shards = {}, Modality modality = Modality::text);

  // Merges what a PEFT adapter has for this modality.
  void apply(const Changes& changes);

  bool has(const std::string& name) const { return tensors_.contains(name); }
  // Throws if the tensor is absent or has another shape. The result keeps its file open.
  Source take(const std::string& name, const std::vector<int64_t>& shape);
  Source take(const std::string& name);
  void discard(const std::string& name) { tensors_.erase(name); }
  // These two act on all whose names start so.
  void discard_all(std::string_view start);
  void rename(std::string_view start, std::string_view new_start);
  // Throws if a tensor is left over: a model that ran without it would be silently wrong.
  void expect_empty() const;

 private:
  std::filesystem::path folder_;
  Modality modality_;
  std::map<std::string, Source> tensors_;
};

}  // namespace hunch::hub
