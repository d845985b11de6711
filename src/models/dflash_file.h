#pragma once

#include <map>
#include <string>
#include <vector>

#include "gguf/reader.h"
#include "graph/language_model.h"
#include "graph/ops.h"

namespace hunch {

// What a DFlash, DFlash2 or DSpark file says, whether llama.cpp, ik_llama.cpp or Lucebox wrote it. The file must
// outlive it.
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
  bool scales_as_target;  // its embedding takes the factor that Gemma 4 gives it
  float logit_scale;
  float logit_limit;  // 0 for none
  // DFlash2's; 0 without convolutions or without a selector.
  int convolution_taps;
  int convolution_group = 0;
  int candidates = 0;

 private:
  void name_tensors();
  void refuse_unknown_tensors() const;
  void read_reaches(const std::string& prefix, bool is_llama_cpp);

  std::map<std::string, const gguf::Tensor*, std::less<>> tensors_;
  Taps taps_;
};

}  // namespace hunch
