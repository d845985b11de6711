#include <algorithm>

#include "base/error.h"
#include "models/drafter_file.h"
#include "models/layer.h"
#include "models/rope.h"

namespace hunch {
namespace {

Backbone backbone_of(const Architecture& target) {
  std::optional<Backbone> backbone = target.backbone();
  if (!backbone) fail(ErrorKind::invalid_argument, "the drafter does not match the model: it needs a Gemma 4");
  return std::move(*backbone);
}

// Gemma 4's assistant: Gemma's layers without keys and values of their own. They attend to the target's last sliding
// and last full cache, which arrive as taps and are kept in a copy, wherever the target's layers run.
//
// A state is those keys and values at one position, and then the target's final state there. Every guess asks from the
// position after the last of them. So a row hands its keys on to its children, which take its place in the cache.
class Assistant {
 public:
  Assistant(const gguf::Reader& file, const Architecture& target)
      : file_(file),
        target_(target),
        backbone_(backbone_of(target)),
        w_(file),
        keys_(file.metadata(), kName),
        layers_(keys_.integer("block_count", 1, 1024)),
        width_(keys_.integer("embedding_length", 1, 1 << 17)),
        epsilon_(read_epsilon(file.metadata(), kName)),
        heads_(keys_.by_layer("attention.head_count", layers_, 1, 1024, 8)),
        slides_(keys_.pattern(kPattern, kPattern, layers_, layers_)),
        window_(keys_.integer("attention.sliding_window", 1, 1 << 24) + 1),  // its makers count both ends
        full_rope_(read_rope(file, keys_, keys_.integer("attention.key_length", 2, 1024))),
        sliding_rope_(read_sliding_rope(keys_, keys_.integer("attention.key_length_swa", 2, 1024))) {
    full_rope_.shift = sliding_rope_.shift = 1;
    expect_match("target's width", keys_.integer("embedding_length_out", 1, 1 << 17), target.shape().width);
    // The target's caches have their own numbers of heads, and the assistant's logits are never capped.
    keys_.by_layer("attention.head_count_kv", layers_, 1, 1024, 1);
    for (const char* key : {"attention.layer_norm_rms_epsilon", "attention.shared_kv_layers", "final_logit_softcapping",
                            "expert_used_count"})
      keys_.allow(key, 0, INT32_MAX);
    keys_.refuse_unread();
    for (const Backbone::Lent& lent : backbone_.lent) lent_width_ += 2 * lent.width();
  }

  StepGraphs record() {
    StepGraphs graphs{.taps = {target_.shape().layers - 1, kLentKeys}, .entry = entry(), .layer = layers()};
    add_head(graphs);
    // Like llama.cpp, it scores all tokens if the table is not in the order of the centroids.
    graphs.refuse_unused(file_, {"token_embd.weight", "masked_embd_centroids.weight", "masked_embd_ordering",
                                 "masked_embd_ordering.weight"});
    return graphs;
  }

 private:
  static constexpr std::string_view kName = "gemma4-assistant";
  static constexpr std::string_view kPattern = "attention.sliding_window_pattern";

  Value lent_part(Graph& g, Value state) const { return g.columns(state, {0, lent_width_}); }
  Value final_part(Graph& g, Value state) const { return g.columns(state, {lent_width_, target_.shape().width}); }

  Graph entry() const {
    Graph g;
    const Value taps = g.input(kTaps, lent_width_ + target_.shape().width);
    const Value normed = g.rms_norm(final_part(g, taps), backbone_.final_norm, backbone_.epsilon);
    g.output(kHidden, g.concat({lent_part(g, taps), normed}));
    return g;
  }

  Graph layers() const {
    Recording recording;
    Graph& g = recording.graph;
    Value state = g.input(kHidden, lent_width_ + target_.shape().width);
    int first = 0;
    for (const Backbone::Lent& lent : backbone_.lent) {
      const Value keys = g.rope(g.columns(state, {first, lent.width()}), lent.rope);
      const Value values = g.columns(state, {first + lent.width(), lent.width()});
      recording.caches[lent.layer] = g.kv_write(keys, values, lent.heads, lent.slides ? window_ : 0);
      first += 2 * lent.width();
    }

    state = g.select_rows(state);
    const Value token = g.scale(g.select_rows(g.embed(target_.embedding())), backbone_.embedding_scale);
    Value x = g.linear(g.concat({token, final_part(g, state)}), w_["nextn.pre_projection"]);
    for (int index = 0; index < layers_; ++index) x = layer(Layer(recording, file_, index, epsilon_, false), x);
    x = g.rms_norm(x, w_["output_norm"], epsilon_);
    const Value estimate = g.linear(x, w_["nextn.post_projection"]);
    expect_match("width", width_, g.shape(x).width);
    expect_match("projected width", g.shape(estimate).width, target_.shape().width);
    g.output(kHidden, g.concat({lent_part(g, state), estimate}));
    g.output(kHeadInput, x);
    return std::move(recording.graph);
  }

  Value layer(const Layer& l, Value x) const {
    x = l.g.add(x, l.norm(attention(l, l.norm(x, "attn_norm")), "post_attention_norm"));
    x = l.g.add(x, l.norm(l.ffn(l.norm(x, "ffn_norm"), Activation::gelu), "post_ffw_norm"));
    return l.scaled_by(x, "layer_output_scale");
  }

  Value attention(const Layer& l, Value h) const {
    const bool slides = slides_[l.index];
    const auto lent = std::ranges::find(backbone_.lent, slides, &Backbone::Lent::slides);
    if (lent == backbone_.lent.end())
      fail(ErrorKind::invalid_argument, "the drafter does not match the model, which has no {} layer",
           slides ? "sliding" : "full");
    const Rope& rope = slides ? sliding_rope_ : full_rope_;
    expect_match("width of a head", rope.head_width, lent->rope.head_width);
    const Value queries = l.g.rope(l.head_norm(l.linear(h, "attn_q"), "attn_q_norm", rope.head_width), rope);
    const Cache cache = l.shared.caches.at(lent->layer);
    return l.linear(l.g.attention(queries, cache, heads_[l.index], {slides ? window_ : 0}, {.scale = 1}),
                    "attn_output");
  }

  void add_head(StepGraphs& graphs) {
    const bool has_groups = w_.find("output_groups") != nullptr;
    const gguf::Tensor& matrix = w_[has_groups                     ? "output_groups"
                                    : w_.find("output") != nullptr ? "output"
                                                                   : "token_embd"];
    expect_match("vocabulary", matrix.rows(), target_.shape().vocabulary);
    graphs.ids = read_token_ids(file_, matrix.rows(), target_.shape().vocabulary);
    Graph& head = graphs.head;
    const Value scores = head.linear(head.input(kHidden, width_), has_groups ? w_["centroids"] : matrix);
    head.output(kLogits, scores);
    if (!has_groups) return;

    constexpr int kMostUsed = 1024;
    Graph& groups = graphs.groups.emplace();
    groups.output(kLogits, groups.picked_linear(groups.input(kHidden, width_), matrix));
    const int centroids = head.shape(scores).width;
    if (centroids != matrix.shape[2])
      fail(ErrorKind::bad_file, "the drafter has {} centroids for {} groups of tokens", centroids, matrix.shape[2]);
    graphs.groups_used = keys_.integer("centroids_used", 1, std::min(centroids, kMostUsed));
  }

  const gguf::Reader& file_;
  const Architecture& target_;
  const Backbone backbone_;
  const Weights w_;
  Keys keys_;
  int layers_;
  int width_;
  float epsilon_;
  std::vector<int> heads_;  // by layer
  std::vector<bool> slides_;
  int window_;
  Rope full_rope_;  // these two are for the queries
  Rope sliding_rope_;
  int lent_width_ = 0;
};

}  // namespace

StepGraphs record_assistant(const gguf::Reader& file, const Architecture& target) {
  return Assistant(file, target).record();
}

}  // namespace hunch
