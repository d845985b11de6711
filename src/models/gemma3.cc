#include <algorithm>
#include <cmath>

#include "models/decoder.h"
#include "models/families.h"

namespace hunch {
namespace {

// Five sliding layers to each full one, with a norm after each block too. The files have 1 added to every gain.
class Gemma3 final : public Decoder {
 public:
  explicit Gemma3(const gguf::Reader& file) : Decoder(file), sliding_rope_(read_sliding_rope(keys_, head_width_)) {
    constexpr int kLayersOf27B = 62;  // which scales its queries in its own way, and has no key to say so
    const int divisor = shape_.layers == kLayersOf27B ? std::max(shape_.width / heads_, 1) : head_width_;
    scoring_.scale = keys_.real("attention.scale", 0, 1e6, 1 / std::sqrt(static_cast<double>(divisor)));
    embedding_scale_ = std::sqrt(static_cast<float>(shape_.width));
    read_windows(6);
  }

 private:
  Value layer(const Layer& l, Value x) const override {
    const HeadShape shape = heads_of(l.index);
    const int window = windows_[l.index];
    const Qkv qkv = l.with_head_norms(l.project(l.norm(x, "attn_norm"), shape), shape);
    const Value attended = l.attend(l.rotated(qkv, window > 0 ? sliding_rope_ : l.shared.rope), shape, window, scoring_,
                                    /*sees_picture=*/true);
    x = l.narrow(x);
    x = l.g.add(x, l.norm(l.linear(attended, "attn_output"), "post_attention_norm"));
    return l.g.add(x, l.norm(l.ffn(l.norm(x, "ffn_norm"), Activation::gelu), "post_ffw_norm"));
  }

  Rope sliding_rope_;
  Scoring scoring_;
};

}  // namespace

std::unique_ptr<Architecture> open_gemma3(const gguf::Reader& file) { return std::make_unique<Gemma3>(file); }

}  // namespace hunch
