#include "models/decoder.h"
#include "models/families.h"

namespace hunch {
namespace {

// LFM2, dense or a mixture. Most layers have a short convolution between two gates in place of Qwen3's attention.
class Lfm2 final : public Decoder {
 public:
  explicit Lfm2(const gguf::Reader& file) : Decoder(file) {
    read_routing(Routing::Score::sigmoid, true);
    read_windows(0);
  }

 private:
  Value layer(const Layer& l, Value x) const override {
    const Value h = l.norm(x, "attn_norm");
    x = l.narrow(x);
    x = l.g.add(x, kv_heads_[l.index] == 0 ? convolution(l, h) : attention(l, h));
    return l.g.add(x, feed_forward(l, l.norm(x, "ffn_norm")));
  }

  Value final_norm(Graph& g, Value x) const override {
    return g.rms_norm(x, Weights(file_)["token_embd_norm"], epsilon_);
  }

  Value attention(const Layer& l, Value h) const {
    const HeadShape shape = heads_of(l.index);
    const Qkv qkv = l.rotated(l.with_head_norms(l.project(h, shape), shape), l.shared.rope);
    return l.linear(l.attend(qkv, shape, windows_[l.index]), "attn_output");
  }

  Value convolution(const Layer& l, Value h) const {
    const std::vector<Value> parts = l.linear_parts(h, "shortconv.in_proj", {shape_.width, shape_.width});
    const Value gated = l.g.gate(parts[0], parts[2], Activation::identity);
    const Value y = l.g.row_wise(row::Convolve{l.w["shortconv.conv"]}, {gated});
    return l.linear(l.narrow(l.g.gate(parts[1], y, Activation::identity)), "shortconv.out_proj");
  }
};

}  // namespace

std::unique_ptr<Architecture> open_lfm2(const gguf::Reader& file) { return std::make_unique<Lfm2>(file); }

}  // namespace hunch
