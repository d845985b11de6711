#pragma once

#include "models/decoder.h"

namespace hunch {

// Qwen3.5 and its successors, dense or a mixture: three Gated DeltaNet layers to each one of gated attention.
class Qwen35 : public Decoder {
 public:
  explicit Qwen35(const gguf::Reader& file);

 protected:
  // DeltaNet or attention. The result is narrowed.
  Value mix_tokens(const Layer& l, Value h) const { return is_recurrent_[l.index] ? delta_net(l, h) : attention(l, h); }
  virtual Value attend(const Layer& l, Value /*h*/, Qkv qkv) const { return l.attend(qkv, heads_of(l.index)); }

  Activation state_gate_ = Activation::silu;

 private:
  Value layer(const Layer& l, Value x) const override;
  Value attention(const Layer& l, Value h) const;
  Value delta_net(const Layer& l, Value h) const;

  std::vector<bool> is_recurrent_;  // by block
  StateShape state_;
};

}  // namespace hunch
