#pragma once

#include <memory>

#include "gguf/reader.h"
#include "graph/backend.h"
#include "graph/language_model.h"

namespace hunch {

struct ModelShape {
  int layers;
  int width;  // of the residual stream
  int vocabulary;
  int context;  // the length that the model was trained for
};

// Records a model's graphs from its file, which must outlive it.
class Architecture {
 public:
  virtual ~Architecture() = default;

  virtual ModelShape shape() const = 0;
  // Layers `first` to `end` - 1, giving kHidden. The first layer takes tokens and a later one kHidden. After the
  // model's last layer, only the nodes that want output have rows. The `taps` before `first` come in as kTaps, and
  // those before `end` go out as such.
  virtual Graph layers(int first, int end, const Taps& taps = {}) const = 0;
  // From the last layer's kHidden to kLogits.
  virtual Graph head() const = 0;
  // For drafters to borrow.
  virtual const gguf::Tensor& embedding() const = 0;
  virtual const gguf::Tensor& output() const = 0;

  LanguageModel compile(Backend& backend, const Taps& taps = {}) const {
    return {backend.compile(layers(0, shape().layers, taps)), backend.compile(head())};
  }
};

// Picks the architecture that the file names, and checks that the file has its tensors and no others.
std::unique_ptr<Architecture> open_architecture(const gguf::Reader& file);

}  // namespace hunch
