#include "models/decoder.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/error.h"
#include "models/encoder.h"

namespace hunch {
namespace {

// A decoder ranks by how much likelier it finds "yes" than "no".
Value relevance(Graph& g, const Weights& w, Value x) {
  const Value logits = biased_linear(g, w, x, "cls.output");
  const int labels = g.shape(logits).width;
  if (labels > 2) fail(ErrorKind::unsupported, "the model is a classifier with {} labels, and no reranker", labels);
  return labels == 1 ? logits : g.add(g.columns(logits, {0, 1}), g.scale(g.columns(logits, {1, 1}), -1));
}

}  // namespace

Decoder::Decoder(const gguf::Reader& file)
    : file_(file), name_(file.metadata().string("general.architecture").value_or("")), keys_(file.metadata(), name_) {
  blocks_ = keys_.integer("block_count", 1, 1024);
  const int count = blocks_ - keys_.integer("nextn_predict_layers", 0, blocks_ - 1, 0);
  const int width = keys_.integer("embedding_length", 1, 1 << 17);
  shape_ = {.layers = count,
            .width = width,
            .vocabulary = static_cast<int>(embedding().rows()),
            .context = keys_.integer("context_length", 1, 1 << 24),
            .carried = width,
            .last_cut = count - 1,
            .pooling = read_pooling(keys_, Pooling::Kind::last)};
  heads_ = keys_.integer("attention.head_count", 1, 1024);
  kv_heads_ = keys_.by_layer("attention.head_count_kv", blocks_, 0, heads_, heads_);
  const gguf::Tensor* joined = Weights(file, count - 1).find("attn_output");
  const int64_t all_heads = joined != nullptr ? joined->width() : width;
  head_width_ = keys_.integer("attention.key_length", 2, 1024,
                              static_cast<int>(std::clamp<int64_t>(all_heads / heads_, 2, 1024)));
  epsilon_ = static_cast<float>(keys_.real("attention.layer_norm_rms_epsilon", 0, 1, 1e-6));
  rope_ = read_rope(file, keys_, head_width_);
  logit_limit_ = static_cast<float>(keys_.real("final_logit_softcapping", 0, 1e6, 0));
  keys_.allow("attention.sliding_window", shape_.context, INT32_MAX);
  experts_used_ = keys_.integer("expert_used_count", 0, 1024, 0);
  windows_.resize(blocks_);
  if (output().shape != embedding().shape || embedding().width() != width) {
    fail(ErrorKind::bad_file, "the model's embedding table, output matrix and stated width do not agree");
  }
}

const gguf::Tensor& Decoder::output() const {
  const gguf::Tensor* untied = Weights(file_).find("output");
  return untied != nullptr ? *untied : embedding();
}

void Decoder::read_windows(int usual_period) {
  const int window = std::min(keys_.integer("attention.sliding_window", 0, INT32_MAX, 0), 1 << 24);
  constexpr std::string_view kPattern = "attention.sliding_window_pattern";
  const std::vector<bool> slides = keys_.pattern(kPattern, kPattern, shape_.layers, usual_period);
  if (window == 0 && keys_.is_list(kPattern) && std::ranges::count(slides, true) > 0)
    fail(ErrorKind::bad_file, "the model has sliding layers, but no {}.attention.sliding_window", name_);
  if (usual_period == 0 && window >= shape_.context) return;  // Phi-3.5's way to say "none"
  for (int index = 0; index < shape_.layers; ++index) windows_[index] = slides[index] ? window : 0;
}

void Decoder::read_routing(Routing::Score usual, bool usually_normalizes) {
  using enum Routing::Score;
  constexpr int kSoftmaxOfChosen = 3;
  const int function = keys_.integer("expert_gating_func", 0, 4, 0);
  const double scale = keys_.real("expert_weights_scale", 0, 1e6, 0);
  routing_ = {.score = std::array{usual, softmax, sigmoid, softmax, root_softplus}[function],
              .normalizes = keys_.flag("expert_weights_norm", usually_normalizes) || function == kSoftmaxOfChosen,
              .scale = scale == 0 ? 1 : static_cast<float>(scale),
              .groups = std::max(keys_.integer("expert_group_count", 0, Routing::kMaxGroups, 0), 1)};
  if (routing_.groups > 1) routing_.groups_used = keys_.integer("expert_group_used_count", 1, routing_.groups);
}

void Decoder::read_streams() {
  shape_.streams = keys_.integer("hyper_connection.count", 2, row::StreamWeights::kMaxStreams);
  shape_.carried = shape_.streams * shape_.width + 1;
}

HeadShape Decoder::heads_of(int layer) const {
  if (kv_heads_[layer] == 0) fail(ErrorKind::bad_file, "the model's layer {} attends, but has no key heads", layer);
  return {heads_, kv_heads_[layer], head_width_};
}

Value Decoder::feed_forward(const Layer& l, Value x, Activation activation) const {
  if (l.w.find("ffn_gate_inp") == nullptr) return l.ffn(x, activation);
  return l.g.experts(x, l.linear(x, "ffn_gate_inp"), l.experts_of(experts_used_, activation, routing_));
}

Value Decoder::with_shared_expert(const Layer& l, Value x, Activation activation) const {
  const Value y = feed_forward(l, x, activation);
  return l.w.find("ffn_up_shexp") == nullptr ? y : l.g.add(y, l.ffn(x, activation, "_shexp"));
}

Value Decoder::enter(Graph& g, Value embedded) const {
  return shape_.streams > 1 ? g.repeat(embedded, shape_.streams) : embedded;
}

Graph Decoder::layers(int first, int end, const Taps& taps) const {
  if (shape_.is_mtp_alone)
    fail(ErrorKind::invalid_argument,
         "the file is a prediction head, which cannot run alone; give it to `draft_model`");
  if (first > shape_.last_cut || (end > shape_.last_cut && end < shape_.layers)) {
    fail(ErrorKind::invalid_argument, "the model's layers from {} on share their caches, and must run on one machine",
         shape_.last_cut);
  }
  Recording recording = start();
  Graph& g = recording.graph;
  const int width = shape_.streams * shape_.width;
  Value x = first == 0 ? enter(g, g.embed(embedding(), embedding_scale_, /*takes_given=*/true))
                       : g.input(kHidden, shape_.carried);
  if (shape_.carried > width) {
    recording.inputs = first == 0 ? layer_inputs(g, x) : g.columns(x, {width, shape_.carried - width});
    if (first > 0) x = g.columns(x, {0, width});
  }

  std::vector<Value> tapped;
  if (const int earlier = tap_width(taps, first)) tapped.push_back(g.input(kTaps, earlier));
  for (int index = first; index < end; ++index) {
    const bool is_last = index == shape_.layers - 1;
    const bool is_whole = is_last && taps == Taps{kAllStreams};
    const bool is_tapped = is_whole || std::ranges::binary_search(taps, index);
    x = layer(Layer(recording, file_, index, epsilon_, is_last && !is_tapped), x);
    if (taps_keys(taps)) std::ranges::copy(std::exchange(recording.lent, {}), std::back_inserter(tapped));
    if (is_tapped)
      tapped.push_back(shape_.streams > 1 && !is_whole ? g.row_wise(row::MeanOfStreams{shape_.width}, {x}) : x);
    if (is_tapped && is_last) x = g.select_rows(x);
  }
  if (const std::optional<Value> inputs = recording.inputs)
    x = g.concat({x, end == shape_.layers ? g.select_rows(*inputs) : *inputs});
  g.output(kHidden, x);
  if (!tapped.empty()) g.output(kTaps, g.concat(std::move(tapped)));
  return std::move(recording.graph);
}

Graph Decoder::head() const {
  Graph g;
  Value x = g.input(kHidden, shape_.carried);
  if (const int width = shape_.streams * shape_.width; shape_.carried > width) x = g.columns(x, {0, width});
  x = final_norm(g, x);
  if (shape_.pooling) {
    g.output(kLogits, shape_.pooling->ranks ? relevance(g, Weights(file_), x) : x);
    return g;
  }
  x = g.linear(x, output());
  if (logit_scale_ != 1) x = g.scale(x, logit_scale_);
  g.output(kLogits, logit_limit_ > 0 ? g.soft_cap(x, logit_limit_) : x);
  return g;
}

}  // namespace hunch
