#include "models/families.h"
#include "models/qwen35.h"

namespace hunch {
namespace {

// Qwen3.5's layers, with gated hyper-connections in place of the norms. Attention takes only the blocks of positions
// that an indexer picks, and one layer adds embeddings of the last few tokens.
class Qwen4Exp final : public Qwen35 {
 public:
  explicit Qwen4Exp(const gguf::Reader& file)
      : Qwen35(file),
        rank_(keys_.integer("hyper_connection.low_rank", 1, 1 << 17)),
        blocks_of_(keys_.by_layer("attention.compress_ratios", blocks_, 0, row::kMaxLookBack, 0)),
        budget_(keys_.integer("attention.indexer.top_k", 1, 1 << 20)),
        index_rope_(rope_),
        ngram_layers_(keys_.integers("ple.layers")) {
    read_streams();
    state_gate_ = Activation::sigmoid;
    index_rope_.head_width =
        keys_.integer("attention.indexer.key_length", 2 * static_cast<int>(rope_.frequencies.size()), 1024);
    keys_.follow_from_shapes({"attention.indexer.head_count", "ple.conv_kernel", "ple.heads_per_ngram",
                              "ple.ngram_size", "ple.image_token_id"});
    if (ngram_layers_.size() > 1)
      fail(ErrorKind::unsupported, "several layers with n-gram embeddings are not supported");
    ngrams_ = {.multipliers = keys_.integers("ple.layer_multipliers"),
               .first_rows = keys_.integers("ple.head_offsets"),
               .row_counts = keys_.integers("ple.head_vocab_sizes"),
               .separator = keys_.integer("ple.eos_token_id", 0, INT32_MAX, 0)};
  }

 private:
  Value layer(const Layer& l, Value x) const override {
    if (std::ranges::count(ngram_layers_, l.index) > 0) x = l.g.add(x, ngram_term(l, x));
    x = connect(l, "hc_attn", x, true, [&](Value h) { return mix_tokens(l, h); });
    return connect(l, "hc_ffn", x, false,
                   [&](Value h) { return l.g.add(feed_forward(l, h), l.gated_shared_expert(h)); });
  }

  Value final_norm(Graph& g, Value x) const override { return gather_last(g, Weights(file_), "output_hc", x); }
  Value mtp_norm(const Layer& l, Value x) const override { return gather_last(l.g, l.w, "nextn.hc_head", x); }

  Value gather_last(Graph& g, const Weights& w, const std::string& name, Value x) const {
    const Value normed = by_stream(g, x, w[name + "_norm"]);
    return gather(g, normed, g.linear(normed, w[name + "_down"]), w[name + "_up"]);
  }

  Value by_stream(Graph& g, Value x, const gguf::Tensor& gain) const {
    return g.head_norm(x, flattened(gain), shape_.width, epsilon_);
  }

  Value gather(Graph& g, Value normed, Value lowered, const gguf::Tensor& up) const {
    const Value gates = g.linear(g.silu(g.scale(lowered, 1 / static_cast<float>(shape_.streams))), up);
    return g.row_wise(row::MeanOfStreams{shape_.width}, {g.gate(gates, normed, Activation::sigmoid)});
  }

  template <class Block>
  Value connect(const Layer& l, const std::string& name, Value x, bool narrows, Block block) const {
    const Value normed = by_stream(l.g, x, l.w[name + "_norm"]);
    auto [lowered, gates] = l.linear_pair(normed, name + "_down", name + "_inject", name + "_down_inject", rank_);
    gates = l.g.scale(gates, 1 / static_cast<float>(shape_.streams));
    const Value y = l.g.repeat(l.g.scale(block(gather(l.g, normed, lowered, l.w[name + "_up"])), 2), shape_.streams);
    return l.g.add(narrows ? l.narrow(x) : x, l.g.gate(narrows ? l.narrow(gates) : gates, y, Activation::sigmoid));
  }

  Value attend(const Layer& l, Value h, Qkv qkv) const override {
    const int block = blocks_of_[l.index], width = index_rope_.head_width;
    if (block == 0) return Qwen35::attend(l, h, qkv);
    const Value pooled = l.g.row_wise(row::Pool{block, width}, {l.linear(h, "indexer.k_proj")});
    const Cache index = l.write_pooled(l.norm(pooled, "indexer.k_norm"), index_rope_, block);
    const Value asked = l.g.rope(l.head_norm(l.linear(h, "indexer.q_proj"), "indexer.q_norm", width), index_rope_);
    const Value chosen = l.g.best_blocks(asked, {}, index, std::max(budget_ / block, 1));
    const HeadShape shape = heads_of(l.index);
    return l.narrow(l.g.row_attention(qkv.q,
                                      {.cache = l.g.row_write(l.g.concat({qkv.k, qkv.v})),
                                       .heads = shape.heads,
                                       .key_heads = shape.kv_heads,
                                       .first_value = shape.kv_heads * shape.width,
                                       .value_width = shape.width,
                                       .block = block},
                                      chosen));
  }

  // Each stream takes as much of the n-grams' value as it matches its key.
  Value ngram_term(const Layer& l, Value x) const {
    if (Weights(file_).find("per_layer_token_embd") == nullptr)
      fail(ErrorKind::unsupported, "the model's table of n-grams is in another file (--no-ple); use a whole model");
    row::NgramEmbed ngrams = ngrams_;
    ngrams.table = Weights(file_)["per_layer_token_embd"];
    Value embedded = l.g.row_wise(ngrams, {l.token_ids()});
    if (ngrams.table.factor != 1) embedded = l.g.scale(embedded, ngrams.table.factor);
    const Value keys = by_stream(l.g, l.linear(embedded, "ple_key"), l.w["ple_norm_key"]);
    const Value gates = l.g.row_wise(row::MatchStreams{shape_.width}, {keys, by_stream(l.g, x, l.w["ple_norm_query"])});
    const Value y = l.g.gate(gates, l.g.repeat(l.linear(embedded, "ple_value"), shape_.streams), Activation::sigmoid);
    const row::Convolve convolve{.kernel = l.w["ple_conv1d"], .dilation = static_cast<int>(ngrams.multipliers.size())};
    return l.g.add(y, l.g.silu(l.g.row_wise(convolve, {by_stream(l.g, y, l.w["ple_norm_conv"])})));
  }

  int rank_;
  std::vector<int> blocks_of_;  // by layer: the positions of a block, or 0 for dense attention
  int budget_;                  // of positions
  Rope index_rope_;
  std::vector<int64_t> ngram_layers_;
  row::NgramEmbed ngrams_;
};

}  // namespace

std::unique_ptr<Architecture> open_qwen4exp(const gguf::Reader& file) { return std::make_unique<Qwen4Exp>(file); }

}  // namespace hunch
