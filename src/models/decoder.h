#pragma once

#include <string>
#include <vector>

#include "models/architecture.h"
#include "models/keys.h"
#include "models/layer.h"
#include "models/rope.h"

namespace hunch {

// What every family shares: the sizes, the embedding, the stack of layers with its cuts and taps, and the head. A
// family adds one layer, and sets the protected members that differ in its constructor.
class Decoder : public Architecture {
 public:
  explicit Decoder(const gguf::Reader& file);

  ModelShape shape() const final { return shape_; }
  Graph layers(int first, int end, const Taps& taps) const final;
  Graph head() const final;
  const gguf::Tensor& embedding() const final { return Weights(file_)["token_embd"]; }
  const gguf::Tensor& output() const final;
  void refuse_unread_keys() const final { keys_.refuse_unread(); }

 protected:
  // From the residual stream to the same, narrowed.
  virtual Value layer(const Layer& l, Value x) const = 0;
  // If the shape carries more than the stream.
  virtual Value layer_inputs(Graph& /*g*/, Value /*embedded*/) const { return {}; }

  Recording start() const { return {.rope = rope_}; }
  HeadShape heads_of(int layer) const { return {heads_, kv_heads_[layer], head_width_}; }
  // Gives a window to all but the last layer of each period, or to all for a period of 0, if the file has a window.
  void read_windows(int usual_period);
  // The layer's mixture of experts, or else its FFN.
  Value feed_forward(const Layer& l, Value x, Activation activation = Activation::silu) const;

  const gguf::Reader& file_;
  const std::string name_;
  Keys keys_;  // read only by constructors
  ModelShape shape_;
  int blocks_;  // the layers, and those of a prediction head
  int heads_;
  std::vector<int> kv_heads_;  // by block
  int head_width_;
  float epsilon_;
  int experts_used_;
  std::vector<int> windows_;  // by block; 0 for none
  Rope rope_;
  float logit_limit_;  // 0 for none
  float embedding_scale_ = 1;
};

}  // namespace hunch
