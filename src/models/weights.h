#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "gguf/reader.h"

namespace hunch {

// Finds a file's tensors by their short names: within layer 3, "attn_q" is "blk.3.attn_q.weight".
class Weights {
 public:
  explicit Weights(const gguf::Reader& file) : file_(file) {}
  Weights(const gguf::Reader& file, int layer, std::string_view part = "")
      : file_(file), prefix_(fmt::format("{}blk.{}.", part, layer)) {}

  const gguf::Tensor* find(std::string_view name) const { return file_.find(full_name(name, kWeight)); }
  std::optional<gguf::Tensor> optional(std::string_view name, std::string_view suffix) const {
    const gguf::Tensor* tensor = file_.find(full_name(name, suffix));
    return tensor != nullptr ? std::optional(*tensor) : std::nullopt;
  }

  const gguf::Tensor& operator[](std::string_view name) const { return get(name, kWeight); }
  const gguf::Tensor& get(std::string_view name, std::string_view suffix) const {
    const gguf::Tensor* tensor = file_.find(full_name(name, suffix));
    if (tensor == nullptr) fail(ErrorKind::bad_file, "the model lacks the tensor {}", full_name(name, suffix));
    return *tensor;
  }

 private:
  static constexpr std::string_view kWeight = ".weight";

  std::string full_name(std::string_view name, std::string_view suffix) const {
    return fmt::format("{}{}{}", prefix_, name, suffix);
  }

  const gguf::Reader& file_;
  std::string prefix_;
};

// Its numbers as one row.
inline gguf::Tensor flattened(gguf::Tensor tensor) {
  tensor.shape = {tensor.width() * tensor.rows()};
  return tensor;
}

inline float read_epsilon(const gguf::Metadata& keys, std::string_view architecture) {
  const double epsilon = keys.real(fmt::format("{}.attention.layer_norm_rms_epsilon", architecture)).value_or(-1);
  if (!(epsilon >= 0 && epsilon <= 1)) fail(ErrorKind::bad_file, "the model lacks a valid RMS norm epsilon");
  return static_cast<float>(epsilon);
}

}  // namespace hunch
