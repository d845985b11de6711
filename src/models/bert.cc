#include "models/encoder.h"
#include "models/families.h"
#include "models/rope.h"

namespace hunch {
namespace {

// BERT and XLM-RoBERTa, with learned positions and a norm after each block. nomic-bert has rotary positions and a gated
// FFN instead.
class Bert final : public Architecture {
 public:
  explicit Bert(const gguf::Reader& file)
      : file_(file), name_(file.metadata().string("general.architecture").value_or("")), keys_(file.metadata(), name_) {
    const int width = keys_.integer("embedding_length", 1, 1 << 17);
    shape_ = {.layers = keys_.integer("block_count", 1, 1024),
              .width = width,
              .vocabulary = static_cast<int>(embedding().rows()),
              .context = std::min(keys_.integer("context_length", 1, 1 << 24), kMaxExtendRows),
              .carried = width,
              .last_cut = 0};
    const int heads = keys_.integer("attention.head_count", 1, std::min(width, 1024));
    heads_ = {heads, keys_.integer("attention.head_count_kv", heads, heads, heads), width / heads};
    keys_.allow("attention.key_length", heads_.width, heads_.width);
    // Keys gives the file's layer_norm_epsilon under this name.
    epsilon_ = static_cast<float>(keys_.real("attention.layer_norm_rms_epsilon", 0, 1, 1e-12));
    if (keys_.flag("attention.causal", false)) fail(ErrorKind::unsupported, "a causal BERT is not supported");
    if (name_ == "nomic-bert") {
      rope_ = read_rope(file, keys_, heads_.width);
    } else {
      shape_.context = static_cast<int>(std::min<int64_t>(shape_.context, Weights(file)["position_embd"].rows()));
    }

    Pooling pooling = read_pooling(keys_, Pooling::Kind::first).value_or(Pooling{});
    // llama.cpp's rerankers state no pooling, since its server is told by a flag.
    if (Weights(file).find("cls.output") != nullptr) pooling = {.kind = Pooling::Kind::first, .ranks = true};
    pooling.is_causal = false;
    shape_.pooling = pooling;
    if (embedding().width() != width) fail(ErrorKind::bad_file, "the model's embeddings do not have its stated width");
  }

  ModelShape shape() const override { return shape_; }
  const gguf::Tensor& embedding() const override { return Weights(file_)["token_embd"]; }
  const gguf::Tensor& output() const override { return embedding(); }
  void refuse_unread_keys() const override { keys_.refuse_unread(); }
  // BERT's pooler, which no sentence embedding uses.
  bool ignores(std::string_view tensor) const override { return tensor == "cls.weight" || tensor == "cls.bias"; }

  Graph layers(int first, int end, const Taps& taps) const override {
    if (first != 0 || end != shape_.layers || !taps.empty())
      fail(ErrorKind::invalid_argument, "an encoder runs whole, on one machine");
    Recording recording;
    recording.graph.refine();
    Value x = embed(recording.graph);
    for (int index = 0; index < end; ++index) x = layer(Layer(recording, file_, index, epsilon_, index == end - 1), x);
    recording.graph.output(kHidden, x);
    return std::move(recording.graph);
  }

  Graph head() const override {
    Graph g;
    Value x = g.input(kHidden, shape_.width);
    if (const Weights w(file_); shape_.pooling->ranks) {
      if (w.find("cls") == nullptr) {
        fail(ErrorKind::bad_file,
             "the reranker lacks its pooler (cls.weight), which llama.cpp's converter drops, so "
             "its scores would be wrong; name the model's own repository instead");
      }
      x = g.soft_cap(biased_linear(g, w, x, "cls"), 1);  // tanh
      x = biased_linear(g, w, x, "cls.output");
      if (const int labels = g.shape(x).width; labels != 1)
        fail(ErrorKind::unsupported, "the model is a classifier with {} labels, and a reranker has one", labels);
    }
    g.output(kLogits, x);
    return g;
  }

 private:
  Value embed(Graph& g) const {
    const Weights w(file_);
    Value x = g.embed(embedding());
    if (const gguf::Tensor* types = w.find("token_types"))
      x = g.add(x, g.row_wise(row::Lookup{*types}, {g.input(kTokenTypes, 1)}));
    if (!rope_) x = g.add(x, g.row_wise(row::Lookup{w["position_embd"]}, {g.row_wise(row::Position{}, {})}));
    return layer_norm(g, w, x, "token_embd_norm", epsilon_);
  }

  Value layer(const Layer& l, Value x) const {
    Graph& g = l.g;
    Qkv qkv = l.project(x, heads_);
    if (rope_) qkv = l.rotated(qkv, *rope_);
    const Value attended = l.narrow(g.full_attention(qkv.q, qkv.k, qkv.v, heads_.heads));
    x = l.narrow(x);
    x = layer_norm(g, l.w, g.add(x, l.linear(attended, "attn_output")), "attn_output_norm", epsilon_);
    const Value y = l.w.find("ffn_gate") != nullptr
                        ? l.ffn(x)
                        : l.linear(g.activate(l.linear(x, "ffn_up"), Activation::gelu_erf), "ffn_down");
    return layer_norm(g, l.w, g.add(x, y), "layer_output_norm", epsilon_);
  }

  const gguf::Reader& file_;
  const std::string name_;
  Keys keys_;
  ModelShape shape_;
  HeadShape heads_;
  float epsilon_;
  std::optional<Rope> rope_;
};

}  // namespace

std::unique_ptr<Architecture> open_bert(const gguf::Reader& file) { return std::make_unique<Bert>(file); }

}  // namespace hunch
