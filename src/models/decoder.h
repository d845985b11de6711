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
  MtpGraphs mtp(const Architecture& target) const override;
  bool ignores(std::string_view tensor) const override;

 protected:
  // From the residual stream to the same, narrowed.
  virtual Value layer(const Layer& l, Value x) const = 0;
  // If the shape carries more than the stream.
  virtual Value layer_inputs(Graph& g, Value /*embedded*/) const { return g.row_wise(row::TokenId{}, {}); }
  // From the embedded tokens to the residual stream, and from that to what the output matrix reads.
  virtual Value enter(Graph& g, Value embedded) const;
  virtual Value final_norm(Graph& g, Value x) const { return g.rms_norm(x, Weights(file_)["output_norm"], epsilon_); }
  // The same for the prediction head.
  virtual Value mtp_norm(const Layer& l, Value x) const;

  Recording start() const { return {.rope = rope_}; }
  HeadShape heads_of(int layer) const;
  // Gives a window to all but the last layer of each period, or to all for a period of 0, if the file has a window.
  void read_windows(int usual_period);
  // The arguments count where the file does not say.
  void read_routing(Routing::Score usual, bool usually_normalizes = false);
  // For hyper-connections. Token ids then travel with the streams, as the layers' inputs.
  void read_streams();
  void look_for_prediction_head();
  // The layer's mixture of experts, or else its FFN.
  Value feed_forward(const Layer& l, Value x, Activation activation = Activation::silu) const;
  // The same, and the expert that every token takes, if the layer has one.
  Value with_shared_expert(const Layer& l, Value x, Activation activation = Activation::silu) const;

  const gguf::Reader& file_;
  const std::string name_;
  Keys keys_;  // read only by constructors
  ModelShape shape_;
  int blocks_;  // the layers, and those of a prediction head
  int heads_;
  std::vector<int> kv_heads_;  // by block; 0 for one without attention
  int head_width_;
  float epsilon_;
  int experts_used_;
  std::vector<int> windows_;  // by block; 0 for none
  Rope rope_;
  float logit_limit_;  // 0 for none
  float logit_scale_ = 1;
  float embedding_scale_ = 1;
  Routing routing_;

 private:
  // The prediction head's own, or else the model's.
  const gguf::Tensor& head_tensor(std::string_view name, const gguf::Tensor& borrowed) const;
};

}  // namespace hunch
