#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "base/file.h"
#include "gguf/layout.h"

namespace hunch::gguf {

// A tensor's place in a file, which it keeps open. Cheap to copy, and safe to read from several threads.
struct Tensor : TensorInfo {
  std::shared_ptr<const InputFile> file;
  uint64_t offset = 0;
  // For products with the matrix X.weight: the number in X.scale, which NVFP4 files have. Decoding does not apply it.
  float factor = 1;
  bool is_narrowed = false;  // the file has Q8_0, which is read as Q5_0

  size_t stored_row_bytes() const { return format_of(is_narrowed ? TensorType::q8_0 : type).row_bytes(width()); }
  // Copies whole rows in their type, from `first_row` on.
  void read_rows(int64_t first_row, std::span<std::byte> out) const;
  // Some of its rows, as a matrix under the same name.
  Tensor slice(int64_t first_row, int64_t count) const {
    return {{name, type, {width(), count}}, file, offset + first_row * stored_row_bytes(), factor, is_narrowed};
  }
  std::vector<std::byte> read_bytes() const;
  std::vector<float> read_floats() const;
};

// The header of a GGUF file of version 2 or 3. Opening checks it against the limits of docs/limits.md, and that every
// tensor has a known type and lies within the file. Any part of a split file stands for the whole, and a file in one of
// Ollama's own forms appears in llama.cpp's. Immutable.
class Reader {
 public:
  using Open = std::function<std::shared_ptr<const InputFile>(const std::filesystem::path& part)>;

  explicit Reader(const std::filesystem::path& path);
  Reader(const std::filesystem::path& path, const Open& open);

  // Whether any part has; see InputFile.
  bool has_changed() const;

  // The same file with its Q8_0 matrices read as Q5_0: for a drafter, which gains more in time than it loses in
  // guesses.
  Reader narrowed() const;

  const Metadata& metadata() const { return metadata_; }
  const std::vector<Tensor>& tensors() const { return tensors_; }  // in the file's order
  const Tensor* find(std::string_view name) const;
  // Those of an Ollama file that are no part of the text model, such as its encoders of images and audio, by Ollama's
  // names. The other members do not show them.
  const std::vector<Tensor>& other_tensors() const { return other_tensors_; }
  // The single number X.`kind` beside X.weight, if there is one.
  const Tensor* scale_of(const Tensor& matrix, std::string_view kind) const;

 private:
  // Adds the tensors of one file.
  Metadata read_part(const std::shared_ptr<const InputFile>& file);
  void read_all_parts(const std::vector<std::string>& parts, const Open& open);

  std::vector<std::shared_ptr<const InputFile>> parts_;
  Metadata metadata_;
  std::vector<Tensor> tensors_;
  std::vector<Tensor> other_tensors_;
  std::map<std::string, size_t, std::less<>> by_name_;
};

}  // namespace hunch::gguf
