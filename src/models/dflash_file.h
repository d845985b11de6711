#pragma once

#include <map>
#include <string>
#include <vector>

#include "gguf/reader.h"
#include "graph/language_model.h"
#include "graph/ops.h"

namespace hunch {

bool is_dflash(const gguf::Reader& file);

// What a DFlash or DSpark file says, whether llama.cpp, ik_llama.cpp or Lucebox wrote it. The file must outlive it.
class DFlashFile {
 public:
  static constexpr int kMaxBlock = 64;

  // Throws for a setting or a tensor that it does not know, which would lower acceptance in silence.
  explicit DFlashFile(const gguf::Reader& source);

  // By llama.cpp's names.
  const gguf::Tensor* find(std::string_view name) const;
  const gguf::Tensor& operator[](std::string_view name) const;
  // The file's list, or else evenly spread ones.
  Taps taps(int target_layers) const;

  const gguf::Reader& file;
  int width;
  int heads;
  int kv_heads;
  float epsilon;
  Rope rope;
  std::vector<Reach> reaches;  // by layer
  int block_size;
  Token mask;
  bool predicts_next;
  float embedding_scale;
  float logit_scale;

 private:
  void name_tensors();
  void read_reaches(const std::string& prefix, bool is_llama_cpp);

  std::map<std::string, const gguf::Tensor*, std::less<>> tensors_;
  Taps taps_;
};

}  // namespace hunch
