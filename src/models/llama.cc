#include "models/llama.h"

#include "base/error.h"
#include "models/rope.h"
#include "models/weights.h"

namespace hunch {
namespace {

class Llama final : public Architecture {
 public:
  explicit Llama(const gguf::Reader& file) : file_(file) {
    const gguf::Metadata& keys = file.metadata();
    if (keys.integer("llama.expert_count").value_or(0) > 0) {
      fail(ErrorKind::unsupported, "the model is a mixture of experts, which is not supported");
    }
    shape_ = {.layers = keys.bounded("llama.block_count", 1, 1024),
              .width = keys.bounded("llama.embedding_length", 1, 1 << 17),
              .vocabulary = static_cast<int>(embedding().rows()),
              .context = keys.bounded("llama.context_length", 1, 1 << 24)};
    heads_ = keys.bounded("llama.attention.head_count", 1, 1024);
    kv_heads_ = keys.bounded("llama.attention.head_count_kv", 1, heads_, heads_);
    rope_ = read_rope(file, "llama", keys.bounded("llama.attention.key_length", 2, 1024, shape_.width / heads_));
    epsilon_ = read_epsilon(keys, "llama");
    if (output().shape != embedding().shape || embedding().width() != shape_.width) {
      fail(ErrorKind::bad_file, "the model's embedding table, output matrix and stated width do not agree");
    }
  }

  ModelShape shape() const override { return shape_; }

  Graph layers(int first, int end, const Taps& taps) const override {
    Graph g;
    Value x = first == 0 ? g.embed(embedding()) : g.input(kHidden, shape_.width);
    std::vector<Value> tapped;
    if (const int earlier = count_taps_before(taps, first)) tapped.push_back(g.input(kTaps, earlier * shape_.width));
    for (int index = first; index < end; ++index) {
      const bool is_last = index == shape_.layers - 1;
      const bool is_tapped = std::ranges::binary_search(taps, index);
      x = layer(g, Weights(file_, index), x, is_last && !is_tapped);
      if (is_tapped) tapped.push_back(x);
      if (is_tapped && is_last) x = g.select_rows(x);
    }
    g.output(kHidden, x);
    if (!tapped.empty()) g.output(kTaps, g.concat(std::move(tapped)));
    return g;
  }

  Graph head() const override {
    Graph g;
    const Value h = g.rms_norm(g.input(kHidden, shape_.width), Weights(file_)["output_norm"], epsilon_);
    g.output(kLogits, g.linear(h, output()));
    return g;
  }

  const gguf::Tensor& embedding() const override { return Weights(file_)["token_embd"]; }

  const gguf::Tensor& output() const override {
    const gguf::Tensor* untied = Weights(file_).find("output");
    return untied != nullptr ? *untied : embedding();
  }

 private:
  Value layer(Graph& g, const Weights& w, Value x, bool selects) const {
    Value h = g.rms_norm(x, w["attn_norm"], epsilon_);
    const Value q = g.rope(g.linear(h, w["attn_q"]), rope_);
    const Value k = g.rope(g.linear(h, w["attn_k"]), rope_);
    const Cache kv = g.kv_write(k, g.linear(h, w["attn_v"]), kv_heads_);
    Value a = g.attention(q, kv, heads_);
    if (selects) {  // nothing after this reaches the cache
      x = g.select_rows(x);
      a = g.select_rows(a);
    }
    x = g.add(x, g.linear(a, w["attn_output"]));
    h = g.rms_norm(x, w["ffn_norm"], epsilon_);
    return g.add(x, g.gated_ffn(h, w["ffn_gate"], w["ffn_up"], w["ffn_down"]));
  }

  const gguf::Reader& file_;
  ModelShape shape_;
  int heads_;
  int kv_heads_;
  float epsilon_;
  Rope rope_;
};

}  // namespace

std::unique_ptr<Architecture> open_llama(const gguf::Reader& file) { return std::make_unique<Llama>(file); }

}  // namespace hunch
