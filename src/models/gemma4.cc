#include <algorithm>
#include <cmath>

#include "models/decoder.h"
#include "models/families.h"

namespace hunch {
namespace {

// Gemma 3's layer, with narrower heads where it slides, and a norm on the values. The small models give each layer an
// embedding of its own, and their last layers read earlier caches. The mixture runs its experts beside the FFN.
class Gemma4 final : public Decoder {
 public:
  explicit Gemma4(const gguf::Reader& file)
      : Decoder(file),
        sliding_rope_(read_sliding_rope(keys_, keys_.integer("attention.key_length_swa", 2, 1024))),
        input_width_(keys_.integer("embedding_length_per_layer_input", 0, 1 << 12, 0)),
        first_reader_(shape_.layers - keys_.integer("attention.shared_kv_layers", 0, shape_.layers - 1, 0)) {
    embedding_scale_ = std::sqrt(static_cast<float>(shape_.width));
    read_windows(6);
    keys_.allow("attention.scale", 1, 1);
    shape_.carried += shape_.layers * input_width_;
    for (int index = first_reader_; index < shape_.layers; ++index)
      shape_.last_cut = std::min(shape_.last_cut, writer_for(index));
  }

  // Early files keep the matrices for keys and values that are never computed.
  bool ignores(std::string_view tensor) const override {
    for (int index = first_reader_; index < shape_.layers; ++index) {
      for (const char* name : {"attn_k", "attn_v", "attn_k_norm"}) {
        if (tensor == fmt::format("blk.{}.{}.weight", index, name)) return true;
      }
    }
    return false;
  }

  std::optional<Backbone> backbone() const override {
    Backbone backbone{{}, Weights(file_)["output_norm"], epsilon_, embedding_scale_};
    for (int index = 0; index < first_reader_; ++index) {
      const bool slides = windows_[index] > 0;
      if (lends(index)) backbone.lent.push_back({index, kv_heads_[index], slides, slides ? sliding_rope_ : rope_});
    }
    return backbone;
  }

 private:
  bool lends(int layer) const { return writer_for(layer) == layer; }

  // The last layer of the same kind that has a cache.
  int writer_for(int reader) const {
    for (int index = first_reader_ - 1; index >= 0; --index) {
      if (windows_[index] == windows_[reader]) return index;
    }
    fail(ErrorKind::bad_file, "the model's layer {} has no earlier cache of its kind to read", reader);
  }

  Value layer_inputs(Graph& g, Value embedded) const override {
    const Weights w(file_);
    if (w["per_layer_token_embd"].rows() != shape_.vocabulary ||
        w["per_layer_token_embd"].width() != shape_.layers * input_width_)
      fail(ErrorKind::bad_file, "tensor per_layer_token_embd.weight does not fit the vocabulary and the layers");
    const Value own = g.scale(g.embed(w["per_layer_token_embd"]), std::sqrt(static_cast<float>(input_width_)));
    const Value projected = g.scale(g.linear(embedded, w["per_layer_model_proj"]), 1 / embedding_scale_);
    return g.scale(g.add(own, g.head_norm(projected, w["per_layer_proj_norm"], input_width_, epsilon_)),
                   std::sqrt(0.5f));
  }

  Value layer(const Layer& l, Value x) const override {
    const Value attended = attention(l, l.norm(x, "attn_norm"));
    x = l.narrow(x);
    x = l.g.add(x, l.norm(l.linear(attended, "attn_output"), "post_attention_norm"));
    Value y = l.ffn(l.norm(x, "ffn_norm"), Activation::gelu);
    if (l.w.find("ffn_gate_inp") != nullptr) {
      y = l.norm(y, "post_ffw_norm_1");
      y = l.g.add(y, l.norm(mixture(l, x), "post_ffw_norm_2"));
    }
    x = l.g.add(x, l.norm(y, "post_ffw_norm"));
    if (const std::optional<Value> inputs = l.shared.inputs) {
      const Value own = l.narrow(l.g.columns(*inputs, {l.index * input_width_, input_width_}));
      x = l.g.add(x, l.norm(l.linear(l.g.gate(l.linear(x, "inp_gate"), own, Activation::gelu), "proj"), "post_norm"));
    }
    return l.scaled_by(x, "layer_output_scale");
  }

  Value attention(const Layer& l, Value h) const {
    const int window = windows_[l.index];
    const Rope& rope = window > 0 ? sliding_rope_ : l.shared.rope;
    const HeadShape shape{heads_, heads_of(l.index).kv_heads, rope.head_width};
    if (l.index >= first_reader_) {
      const Value asked = l.g.rope(l.head_norm(l.linear(h, "attn_q"), "attn_q_norm", shape.width), rope);
      return l.narrow(l.g.attention(asked, l.shared.caches.at(writer_for(l.index)), heads_,
                                    {.window = window, .sees_picture = window > 0}, {.scale = 1}));
    }
    const bool keys_are_values = l.w.find("attn_k") != nullptr && l.w.find("attn_v") == nullptr;
    Qkv qkv = keys_are_values ? Qkv{l.linear(h, "attn_q"), l.linear(h, "attn_k")} : l.project(h, shape);
    qkv.v = l.g.head_norm(keys_are_values ? qkv.k : qkv.v, {}, shape.width, epsilon_);
    qkv = l.with_head_norms(qkv, shape);
    if (lends(l.index)) l.shared.lent = {qkv.k, qkv.v};
    return l.attend(l.rotated(qkv, rope), shape, window, {.scale = 1}, /*sees_picture=*/window > 0);
  }

  Value mixture(const Layer& l, Value x) const {
    const Value routed = l.g.rms_norm(x, l.w.get("ffn_gate_inp", ".scale"), epsilon_);
    const Value scores = l.g.scale(l.linear(routed, "ffn_gate_inp"), 1 / embedding_scale_);
    return l.experts(l.norm(x, "pre_ffw_norm_2"), scores, experts_used_, Activation::gelu);
  }

  Rope sliding_rope_;
  int input_width_;
  int first_reader_;  // of the layers without a cache of their own
};

}  // namespace

std::unique_ptr<Architecture> open_gemma4(const gguf::Reader& file) { return std::make_unique<Gemma4>(file); }

}  // namespace hunch
