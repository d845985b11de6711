#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "base/hash.h"
#include "base/image_settings.h"
#include "gguf/layout.h"
#include "hunch/request.h"

namespace hunch::test {

// The same numbers with every standard library, which <random>'s distributions do not promise.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(mix_bits(seed + 1)) {}

  int below(int end) { return static_cast<int>(next() % end); }
  int between(int low, int high) { return low + below(high - low + 1); }
  bool one_in(int n) { return below(n) == 0; }
  // Bell-shaped, with unit variance.
  float normal() {
    int sum = 0;
    for (int i = 0; i < 3; ++i) sum += between(-100000, 100000);
    return static_cast<float>(sum) / 100000;
  }
  std::vector<float> normals(size_t count, float scale = 1) {
    std::vector<float> values(count);
    for (float& value : values) value = normal() * scale;
    return values;
  }

 private:
  uint64_t next() { return mix_bits(++state_); }

  uint64_t state_;
};

// A small llama with random weights. The default sizes are awkward on purpose: no output fills whole panels, and the
// head width is no multiple of 16.
struct RandomModel {
  static constexpr int kVocabulary = 258;  // the bytes, <|im_start|> and <|im_end|>

  gguf::TensorType type = gguf::TensorType::q8_0;
  int layers = 2;
  int width = 96;
  int heads = 4;
  int kv_heads = 2;
  int hidden = 160;
  int context = 1024;
  bool tied = false;
  uint64_t seed = 1;
  std::function<void(gguf::Metadata&, std::vector<gguf::TensorInfo>&)> edit;  // before the file is written

  void write(const std::filesystem::path& path) const;
};

// A DFlash drafter with random weights for such a model, in llama.cpp's dialect.
struct RandomDrafter {
  static constexpr int kHeadWidth = 24;
  static constexpr int kBlock = 5;
  static constexpr int kMask = 256;
  static constexpr int kShortVocabulary = 100;  // a DSpark drafter's: every second token
  static constexpr int kRank = 32;

  gguf::TensorType type = gguf::TensorType::q8_0;
  int width = 64;
  std::vector<int64_t> taps = {0, 1};
  bool is_dspark = false;
  bool is_dflash2 = false;  // with convolutions of three taps
  int window = 0;           // of the first of its two layers
  std::function<void(gguf::Metadata&, std::vector<gguf::TensorInfo>&)> edit;

  void write(const std::filesystem::path& path) const;
};

// EAGLE-3 for a model of width 64, in llama.cpp's dialect, with every second token.
struct RandomEagle {
  gguf::TensorType type = gguf::TensorType::q8_0;
  std::vector<int64_t> inputs = {1, 3, 6};  // the layers whose inputs it reads
  std::function<void(gguf::Metadata&, std::vector<gguf::TensorInfo>&)> edit;

  void write(const std::filesystem::path& path) const;
};

// An assistant for the Gemma 4 models of families.h.
struct RandomAssistant {
  static constexpr int kCentroids = 3;  // so that a group has more than one panel of rows

  gguf::TensorType type = gguf::TensorType::q8_0;
  bool has_centroids = true;
  std::function<void(gguf::Metadata&, std::vector<gguf::TensorInfo>&)> edit;

  void write(const std::filesystem::path& path) const;
};

// An image encoder in the form of llama.cpp's mmproj, whose cells are 8 pixels wide.
struct RandomVision {
  std::string family = "smolvlm";  // or "gemma3", "gemma4" or "qwen35"
  gguf::TensorType type = gguf::TensorType::f16;
  int text_width = 64;
  uint64_t seed = 1;

  void write(const std::filesystem::path& path) const;
};

// Noise in the encoder's own size, or else in 7 by 5 cells.
ImageTile random_tile(const ImageSettings& settings, uint64_t seed);

}  // namespace hunch::test
