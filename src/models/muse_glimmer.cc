#include "models/decoder.h"
#include "models/families.h"

namespace hunch {
namespace {

// Muse Glimmer: norms on both sides of each block and on the embedding, and gated attention. Only sliding layers
// rotate.
class MuseGlimmer final : public Decoder {
 public:
  explicit MuseGlimmer(const gguf::Reader& file)
      : Decoder(file), post_epsilon_(static_cast<float>(keys_.real("post_norm_epsilon", 0, 1, 1e-8))) {
    rope_.pairs_halves = false;
    logit_scale_ = static_cast<float>(keys_.real("logit_scale", 1e-6, 1e6, 1));
    read_windows(4);
  }

 private:
  Value enter(Graph& g, Value embedded) const override { return g.head_norm(embedded, {}, shape_.width, epsilon_); }

  Value layer(const Layer& l, Value x) const override {
    const HeadShape shape = heads_of(l.index);
    const int window = windows_[l.index];
    const Value h = l.norm(x, "attn_norm");
    const Qkv qkv = l.with_head_norms(l.project(h, shape), shape);
    const Value gates = l.narrow(l.linear(h, "attn_gate"));
    const Value attended = l.attend(window > 0 ? l.rotated(qkv, l.shared.rope) : qkv, shape, window);
    const Value y = l.linear(l.g.gate(gates, attended, Activation::sigmoid), "attn_output");
    x = l.g.add(l.narrow(x), l.g.rms_norm(y, l.w["post_attention_norm"], post_epsilon_));
    return l.g.add(x, l.g.rms_norm(l.ffn(l.norm(x, "ffn_norm")), l.w["post_ffw_norm"], post_epsilon_));
  }

  float post_epsilon_;
};

}  // namespace

std::unique_ptr<Architecture> open_muse_glimmer(const gguf::Reader& file) {
  return std::make_unique<MuseGlimmer>(file);
}

}  // namespace hunch
