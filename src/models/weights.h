#pragma once

#include <string>
#include <string_view>

#include "base/error.h"
#include "gguf/reader.h"

namespace hunch {

// Finds a file's tensors by their short names: within layer 3, "attn_q" is "blk.3.attn_q.weight".
class Weights {
 public:
  explicit Weights(const gguf::Reader& file) : file_(file) {}
  Weights(const gguf::Reader& file, int layer) : file_(file), prefix_(fmt::format("blk.{}.", layer)) {}

  const gguf::Tensor* find(std::string_view name) const { return file_.find(full_name(name)); }

  const gguf::Tensor& operator[](std::string_view name) const {
    const gguf::Tensor* tensor = find(name);
    if (tensor == nullptr) fail(ErrorKind::bad_file, "the model lacks the tensor {}", full_name(name));
    return *tensor;
  }

 private:
  std::string full_name(std::string_view name) const { return fmt::format("{}{}.weight", prefix_, name); }

  const gguf::Reader& file_;
  std::string prefix_;
};

inline float read_epsilon(const gguf::Metadata& keys, std::string_view architecture) {
  const double epsilon = keys.real(fmt::format("{}.attention.layer_norm_rms_epsilon", architecture)).value_or(-1);
  if (!(epsilon >= 0 && epsilon <= 1)) fail(ErrorKind::bad_file, "the model lacks a valid RMS norm epsilon");
  return static_cast<float>(epsilon);
}

}  // namespace hunch
