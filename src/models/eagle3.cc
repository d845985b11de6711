#include <algorithm>

#include "base/error.h"
#include "models/drafter_file.h"
#include "models/layer.h"
#include "models/rope.h"

namespace hunch {
namespace {

// EAGLE-3: a matrix fuses the taps into a state, and a Llama layer attends with that state beside the next token's
// embedding. It borrows the target's embedding table and output matrix unless it has its own.
class Eagle3 {
 public:
  Eagle3(const gguf::Reader& file, const Architecture& target)
      : file_(file),
        target_(target),
        w_(file),
        keys_(file.metadata(), "eagle3"),
        layers_(keys_.integer("block_count", 1, 1024)),
        width_(keys_.integer("embedding_length", 1, 1 << 17)),
        epsilon_(read_epsilon(file.metadata(), "eagle3")),
        window_(keys_.integer("attention.sliding_window", 0, INT32_MAX, 0)),
        slides_(keys_.pattern(kPattern, kPattern, layers_, 0)),
        norms_residual_(keys_.flag("norm_before_residual", false)),
        norms_output_(keys_.flag("norm_output", false)) {
    shape_.heads = keys_.integer("attention.head_count", 1, 1024);
    shape_.kv_heads = keys_.integer("attention.head_count_kv", 1, shape_.heads, shape_.heads);
    shape_.width = keys_.integer("attention.key_length", 2, 1024, std::max(width_ / shape_.heads, 2));
    rope_ = read_rope(file, keys_, shape_.width);
    rope_.pairs_halves = keys_.flag("rope.pairs_halves", false);
    keys_.allow("attention.layer_norm_rms_epsilon", 0, 1);
    keys_.refuse_unread();
  }

  StepGraphs record() {
    constexpr int kMaxPadding = 512;  // by which two files of one model may differ
    const int vocabulary = target_.shape().vocabulary;
    const int stated = keys_.integer("vocab_size", 1, INT32_MAX, vocabulary);
    if (std::abs(stated - vocabulary) > kMaxPadding) expect_match("vocabulary", stated, vocabulary);
    if (embedding().rows() < vocabulary) expect_match("vocabulary", embedding().rows(), vocabulary);
    expect_match("width", width_, embedding().width());

    StepGraphs graphs{.taps = taps()};
    graphs.entry = entry(static_cast<int>(graphs.taps.size()));
    graphs.layer = layers();
    const gguf::Tensor& matrix = w_.find("output") != nullptr ? w_["output"] : target_.output();
    graphs.ids = read_token_ids(file_, matrix.rows(), vocabulary);
    graphs.head.output(kLogits, graphs.head.linear(graphs.head.input(kHidden, width_), matrix));
    graphs.refuse_unused(file_);
    return graphs;
  }

 private:
  static constexpr std::string_view kPattern = "attention.sliding_window_pattern";

  const gguf::Tensor& embedding() const {
    return w_.find("token_embd") != nullptr ? w_["token_embd"] : target_.embedding();
  }

  // The file names the layers whose inputs it reads. The makers' engines collect those in the model's order.
  Taps taps() const {
    const int depth = target_.shape().layers;
    const gguf::Value::Integers* listed = file_.metadata().integers("eagle3.target_layers");
    Taps taps;
    for (const int64_t layer : listed != nullptr ? *listed : gguf::Value::Integers{2, depth / 2, depth - 3}) {
      if (layer == 0) fail(ErrorKind::unsupported, "a drafter's tap on the input of layer 0 is not supported");
      taps.push_back(static_cast<int>(std::clamp<int64_t>(layer, -1, INT32_MAX)) - 1);
    }
    std::ranges::sort(taps);
    expect_within<size_t>("the drafter's number of taps", taps.size(), 1, kMaxTaps);
    expect_target_taps(taps, target_);
    return taps;
  }

  Graph entry(int taps) {
    const int width = target_.shape().width;
    expect_match("target's width", keys_.integer("target_hidden_size", 1, 1 << 17, width), width);
    expect_match("width of all taps", w_["fc"].width(), int64_t{taps} * width);
    Graph g;
    Value x = g.input(kTaps, taps * width);
    if (keys_.flag("norm_before_fc", false)) x = g.rms_norm(x, w_["enc.output_norm"], epsilon_);
    if (w_.find("fc_norm.0") != nullptr) {
      std::vector<Value> normed(taps);
      for (int tap = 0; tap < taps; ++tap)
        normed[tap] = g.rms_norm(g.columns(x, {tap * width, width}), w_[fmt::format("fc_norm.{}", tap)], epsilon_);
      x = g.concat(std::move(normed));
    }
    x = g.linear(x, w_["fc"], w_.optional("fc", ".bias"));
    expect_match("fused width", g.shape(x).width, width_);
    g.output(kHidden, x);
    return g;
  }

  Graph layers() const {
    Recording recording;
    Graph& g = recording.graph;
    Value x = g.input(kHidden, width_);
    for (int index = 0; index < layers_; ++index) {
      const Layer l(recording, file_, index, epsilon_, index == layers_ - 1);
      Value h = l.norm(x, index == 0 ? "attn_norm_2" : "attn_norm");
      if (index == 0 && norms_residual_) x = h;
      if (index == 0) h = g.concat({l.norm(g.embed(embedding()), "attn_norm"), h});
      x = l.narrow(x);
      x = g.add(x, attention(l, h));
      x = g.add(x, l.ffn(l.norm(x, "ffn_norm")));
    }
    const Value normed = g.rms_norm(x, w_["output_norm"], epsilon_);
    g.output(kHidden, norms_output_ ? normed : x);
    g.output(kHeadInput, normed);
    return std::move(recording.graph);
  }

  // The context's rows need no queries. The cache keeps what has left a window, so that it can be forked anywhere.
  Value attention(const Layer& l, Value h) const {
    Qkv qkv{l.linear(l.narrow(h), "attn_q"), l.linear(h, "attn_k"), l.linear(h, "attn_v")};
    if (l.w.find("attn_q_norm") != nullptr) qkv = l.with_head_norms(qkv, shape_);
    qkv = l.rotated(qkv, rope_);
    const Cache cache = l.g.kv_write(qkv.k, qkv.v, shape_.kv_heads);
    return l.linear(l.g.attention(qkv.q, cache, shape_.heads, {.window = slides_[l.index] ? window_ : 0}),
                    "attn_output");
  }

  const gguf::Reader& file_;
  const Architecture& target_;
  const Weights w_;
  Keys keys_;
  int layers_;
  int width_;
  float epsilon_;
  int window_;
  std::vector<bool> slides_;
  bool norms_residual_;
  bool norms_output_;  // a child's state, which the head reads normed in any case
  HeadShape shape_{};
  Rope rope_;
};

}  // namespace

StepGraphs record_eagle3(const gguf::Reader& file, const Architecture& target) { return Eagle3(file, target).record(); }

}  // namespace hunch
