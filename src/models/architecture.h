#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "gguf/reader.h"
#include "graph/backend.h"
#include "graph/mtp_model.h"
#include "graph/pooling.h"

namespace hunch {

struct ModelShape {
  int layers;
  int width;  // of the residual stream
  int vocabulary;
  int context;      // the length that the model was trained for
  int carried;      // the width of kHidden: the stream, and then any inputs of single layers
  int last_cut;     // the last layer with which a stage can begin; later ones may read its cache
  int streams = 1;  // of that width, side by side, with hyper-connections
  bool has_mtp = false;
  bool is_mtp_alone = false;       // the file has that head without the layers
  std::optional<Pooling> pooling;  // of a model that does not generate; its head gives the rows to pool

  Purpose purpose() const {
    return !pooling ? Purpose::generation : pooling->ranks ? Purpose::reranking : Purpose::embedding;
  }
};

// As the only tap, it asks for all streams after the last layer. Any other tap gives their mean.
inline constexpr int kAllStreams = 1 << 15;

// As MtpStages describes them.
struct MtpGraphs {
  Graph entry;
  Graph layer;
  Graph short_head;
  Graph head;
  int short_vocabulary;

  MtpStages compile(Backend& backend) const {
    return {.entry = backend.compile(entry),
            .layer = backend.compile(layer),
            .short_head = backend.compile(short_head),
            .head = backend.compile(head),
            .short_vocabulary = short_vocabulary,
            .rewinds = layer.rewinds()};
  }
};

// What Gemma 4's assistant reads of a model.
struct Backbone {
  // One layer's keys, before their rotation, and its values.
  struct Lent {
    int layer;
    int heads;
    bool slides;
    Rope rope;

    int width() const { return heads * rope.head_width; }  // of each of the two
  };

  std::vector<Lent> lent;  // in the order of the layers
  gguf::Tensor final_norm;
  float epsilon;
  float embedding_scale;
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
  // If the shape says that there is such a head. It borrows from `target`, which may be this model.
  virtual MtpGraphs mtp(const Architecture& /*target*/) const { return {}; }
  virtual std::optional<Backbone> backbone() const { return std::nullopt; }
  // Throws for a key of the file that would change the arithmetic, and that the graphs do not obey.
  virtual void refuse_unread_keys() const = 0;
  // Whether files may have this tensor although no graph reads it.
  virtual bool ignores(std::string_view /*tensor*/) const { return false; }

  // The width of kTaps after the layers before `end`. Throws for taps that the model does not have.
  int tap_width(const Taps& taps, int end) const;
  bool rewinds() const { return layers(0, shape().layers).rewinds(); }
  // `stage` computes all the layers.
  LanguageModel with_head(std::unique_ptr<Stage> stage, Backend& backend) const {
    const Graph all = layers(0, shape().layers);
    return {std::move(stage), backend.compile(head()), all.rewinds(), all.short_context()};
  }
  LanguageModel compile(Backend& backend, const Taps& taps = {}) const {
    return with_head(backend.compile(layers(0, shape().layers, taps)), backend);
  }
};

// Picks the architecture that the file names, and checks that the file has its tensors and no others.
std::unique_ptr<Architecture> open_architecture(const gguf::Reader& file);

}  // namespace hunch
