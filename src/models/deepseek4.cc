#include <cmath>

#include "models/decoder.h"
#include "models/families.h"

namespace hunch {
namespace {

// DeepSeek-V4. All heads share one row for each position, as key and as value. A layer attends to a window of those,
// and to rows that each stand for a block of positions: to all of them, or to those that an indexer picks. The first
// layers find a token's experts in a table, and hyper-connections join the blocks.
class DeepSeek4 final : public Decoder {
 public:
  explicit DeepSeek4(const gguf::Reader& file)
      : Decoder(file),
        blocks_of_(keys_.by_layer("attention.compress_ratios", blocks_, 0, row::kMaxLookBack, 0)),
        window_(keys_.integer("attention.sliding_window", 1, 1 << 24)),
        groups_(keys_.integer("attention.output_group_count", 1, heads_)),
        index_width_(
            keys_.integer("attention.indexer.key_length", 2 * static_cast<int>(rope_.frequencies.size()), 1024)),
        budget_(keys_.integer("attention.indexer.top_k", 1, 1 << 20)),
        iterations_(keys_.integer("hyper_connection.sinkhorn_iterations", 1, 1000)),
        stream_epsilon_(static_cast<float>(keys_.real("hyper_connection.epsilon", 0, 1, 1e-6))),
        limit_(static_cast<float>(keys_.common_real("swiglu_clamp_exp", 1e-6, 1e6, 10))),
        shared_limit_(static_cast<float>(keys_.common_real("swiglu_clamp_shexp", 1e-6, 1e6, limit_))),
        pooled_rope_(read_rope_with_base(keys_, head_width_, "attention.compress_rope_freq_base")) {
    read_streams();
    look_for_prediction_head();
    read_routing(Routing::Score::root_softplus);
    rope_ = read_unscaled_rope(keys_, head_width_);
    pooled_rope_.magnitude = 1;
    keys_.follow_from_shapes({"attention.q_lora_rank", "attention.output_lora_rank", "attention.indexer.head_count"});
  }

  // That bias is for image tokens.
  bool ignores(std::string_view tensor) const override {
    return tensor.ends_with("exp_probs_b_vl.bias") || Decoder::ignores(tensor);
  }

 private:
  Value layer(const Layer& l, Value x) const override {
    x = connect(l, "hc_attn", x, true, [&](Value h) { return attention(l, l.norm(h, "attn_norm")); });
    return connect(l, "hc_ffn", x, false, [&](Value h) { return experts(l, l.norm(h, "ffn_norm")); });
  }

  Value final_norm(Graph& g, Value x) const override { return Decoder::final_norm(g, gather_last(g, x)); }
  // The head is a file of its own, so those weights are the head's.
  Value mtp_norm(const Layer& l, Value x) const override { return Decoder::mtp_norm(l, gather_last(l.g, x)); }

  Value gather_last(Graph& g, Value x) const {
    return g.row_wise(row::MixStreams{shape_.width}, {stream_weights(g, Weights(file_), "output_hc", x), x});
  }

  Value stream_weights(Graph& g, const Weights& w, const std::string& name, Value x) const {
    const Value raw = g.linear(g.head_norm(x, {}, g.shape(x).width, epsilon_), w[name + "_fn"]);
    return g.row_wise(
        row::StreamWeights{w[name + "_scale"], w[name + "_base"], shape_.streams, iterations_, stream_epsilon_}, {raw});
  }

  template <class Block>
  Value connect(const Layer& l, const std::string& name, Value x, bool narrows, Block block) const {
    const row::MixStreams mix{shape_.width};
    const Value weights = stream_weights(l.g, l.w, name, x);
    const Value y = block(l.g.row_wise(mix, {l.g.columns(weights, {0, shape_.streams}), x}));
    const Value spread = l.g.columns(weights, {shape_.streams, (1 + shape_.streams) * shape_.streams});
    return l.g.row_wise(mix, {narrows ? l.narrow(spread) : spread, y, narrows ? l.narrow(x) : x});
  }

  Cache compress(const Layer& l, const std::string& name, Value h, int width) const {
    const int block = blocks_of_[l.index];
    const Value both = l.g.concat({l.linear(h, name + "_kv"), l.linear(h, name + "_gate")});
    const Value pooled = l.g.row_wise(row::Pool{block, width, l.w[name + "_ape"]}, {both});
    return l.write_pooled(l.norm(pooled, name + "_norm"), at_end_of_head(pooled_rope_, width), block);
  }

  Value attention(const Layer& l, Value h) const {
    const int block = blocks_of_[l.index];
    Rope rope = at_end_of_head(block > 0 ? pooled_rope_ : rope_, head_width_);
    const Value lowered = l.norm(l.linear(h, "attn_q_a"), "attn_q_a_norm");
    const Value queries = l.g.rope(l.g.head_norm(l.linear(lowered, "attn_q_b"), {}, head_width_, epsilon_), rope);
    const Value rows = l.g.rope(l.norm(l.linear(h, "attn_kv"), "attn_kv_a_norm"), rope);
    op::RowAttention attention{.cache = l.g.row_write(rows, window_),
                               .heads = heads_,
                               .value_width = head_width_,
                               .scoring = {.sinks = l.w["attn_sinks"]},
                               .block = block};
    if (block > 0) attention.pooled = compress(l, "attn_compressor", h, head_width_);
    std::optional<Value> chosen;
    if (block > 0 && l.w.find("indexer.proj") != nullptr) {  // The model scales all scores alike, which picks the same.
      const Value asked = l.g.rope(l.linear(lowered, "indexer.attn_q_b"), at_end_of_head(pooled_rope_, index_width_));
      const Cache index = compress(l, "indexer_compressor", h, index_width_);
      chosen = l.g.best_blocks(asked, l.linear(h, "indexer.proj"), index, budget_);
    }
    const Value attended = l.narrow(l.g.row_attention(queries, attention, chosen));
    for (double& frequency : rope.frequencies) frequency = -frequency;  // The values were turned as keys.
    return l.linear(l.g.grouped_linear(l.g.rope(attended, rope), l.w["attn_output_a"], groups_), "attn_output_b");
  }

  Value experts(const Layer& l, Value h) const {
    std::optional<Value> chosen;
    if (const gguf::Tensor* table = l.w.find("ffn_gate_tid2eid"))
      chosen = l.g.row_wise(row::Lookup{*table}, {l.narrow(l.token_ids())});
    op::Experts routed = l.experts_of(experts_used_, Activation::silu, routing_);
    routed.limit = limit_;
    const Value y = l.g.experts(h, l.linear(h, "ffn_gate_inp"), routed, chosen);
    const Value gates = l.g.row_wise(row::Clamp{-INFINITY, shared_limit_}, {l.linear(h, "ffn_gate_shexp")});
    const Value values = l.g.row_wise(row::Clamp{-shared_limit_, shared_limit_}, {l.linear(h, "ffn_up_shexp")});
    return l.g.add(y, l.linear(l.g.gate(gates, values, Activation::silu), "ffn_down_shexp"));
  }

  std::vector<int> blocks_of_;  // by layer: the positions of a block, or 0 for the window alone
  int window_;
  int groups_;  // of heads, for the output
  int index_width_;
  int budget_;  // of blocks
  int iterations_;
  float stream_epsilon_;
  float limit_;
  float shared_limit_;
  Rope pooled_rope_;  // of the layers with blocks
};

}  // namespace

std::unique_ptr<Architecture> open_deepseek4(const gguf::Reader& file) { return std::make_unique<DeepSeek4>(file); }

}  // namespace hunch
