#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "base/file.h"
#include "gguf/layout.h"

namespace hunch::gguf {

// Without the padding that comes before the first tensor.
std::string header_of(const Metadata& metadata, std::span<const TensorInfo> tensors);

// Streams a GGUF file: the header at once, then each tensor's rows in order. The file appears only at `commit`.
class Writer {
 public:
  Writer(const std::filesystem::path& path, const Metadata& metadata, std::vector<TensorInfo> tensors);

  // Appends whole rows to the first unfinished tensor, encoding them in its type.
  void write_rows(std::span<const float> rows);
  // Appends bytes that are in that tensor's type already.
  void write_bytes(std::span<const std::byte> bytes);
  // Every tensor must be complete.
  void commit();

 private:
  void pad();

  OutputFile file_;
  std::vector<TensorInfo> tensors_;
  int alignment_;
  size_t current_ = 0;
  uint64_t written_ = 0;  // of the current tensor
  std::vector<std::byte> encoded_;
};

}  // namespace hunch::gguf
