#include "models/dflash.h"

#include "base/error.h"
#include "models/drafter_file.h"

namespace hunch {
namespace {

Value scaled(Graph& g, Value x, float factor) { return factor == 1 ? x : g.scale(x, factor); }

}  // namespace

DFlash::DFlash(const DFlashFile& file, const Architecture& target)
    : file_(file),
      vocabulary_(target.shape().vocabulary),
      taps_(file.taps(target.shape().layers)),
      embedding_(file.find("token_embd.weight")),
      output_(file.find("output.weight")),
      embedding_scale_(file.embedding_scale) {
  if (const std::optional<Backbone> gemma = target.backbone(); gemma && file.scales_as_target)
    embedding_scale_ = gemma->embedding_scale;
  if (output_ == nullptr) output_ = embedding_ != nullptr ? embedding_ : &target.output();
  if (embedding_ == nullptr) embedding_ = &target.embedding();
  expect_match("width", file.width, target.shape().width);
  expect_match("vocabulary", embedding_->rows(), vocabulary_);
  if (const gguf::Tensor* table = file.find("markov_w1.weight")) {
    expect_match("Markov head's vocabulary", table->rows(), vocabulary_);
    expect_match("Markov head's number of outputs", file["markov_w2.weight"].rows(), output_->rows());
  }
  for (const char* name : {"conf_proj.weight", "conf_proj.bias"}) {
    if (file.find(name) != nullptr) expect_match("confidence head's number of outputs", file[name].rows(), 1);
  }
  for (const char* name : {"selector_predecessor.weight", "selector_successor.weight"}) {
    if (file.candidates == 0) break;
    expect_match("selector's vocabulary", file[name].rows(), vocabulary_);
    expect_match("selector's rank", file[name].width(), file["selector_hidden.weight"].rows());
  }
  if (file.mask >= vocabulary_)
    fail(ErrorKind::invalid_argument,
         "the drafter does not match the model: its mask token {} is outside the vocabulary of {}", file.mask,
         vocabulary_);
  expect_target_taps(taps_, target);
}

double DFlash::bytes_a_step() const {
  uint64_t bytes = output_->bytes() + file_["fc.weight"].bytes();
  for (const gguf::Tensor& tensor : file_.file.tensors()) bytes += tensor.name.starts_with("blk.") ? tensor.bytes() : 0;
  return static_cast<double>(bytes);
}

Graph DFlash::fusion() const {
  Graph g;
  const Value mixed = g.linear(g.input(kTaps, static_cast<int>(taps_.size()) * file_.width), file_["fc.weight"]);
  g.output(kFused, g.rms_norm(mixed, file_["enc.output_norm.weight"], file_.epsilon));
  expect_match("fused width", g.shape(mixed).width, file_.width);
  return g;
}

Graph DFlash::layers() const {
  Graph g;
  const Value fused = g.input(kFused, file_.width);
  Value x = scaled(g, g.select_rows(g.embed(*embedding_)), embedding_scale_);
  for (int index = 0; index < file_.reaches.size(); ++index) x = layer(g, index, fused, x);
  const Value h = g.rms_norm(x, file_["output_norm.weight"], file_.epsilon);
  g.output(kHidden, file_.candidates > 0 ? g.linear(h, file_["selector_hidden.weight"]) : h);
  const Value logits = scaled(g, g.linear(h, *output_), file_.logit_scale);
  g.output(kLogits, file_.logit_limit > 0 ? g.soft_cap(logits, file_.logit_limit) : logits);
  return g;
}

// Only the block's rows ask. The context's rows pass the same matrices for their keys and values.
Value DFlash::layer(Graph& g, int index, Value fused, Value x) const {
  const Weights w(file_.file, index);
  const auto heads = [&](Value y, const gguf::Tensor& gain) {
    return g.rope(g.head_norm(y, gain, file_.rope.head_width, file_.epsilon), file_.rope);
  };
  const auto attention = [&](Value h) {
    const Value q = heads(g.linear(h, w["attn_q"]), w["attn_q_norm"]);
    const Value all = g.merge_rows(fused, h);
    const Value k = heads(g.linear(all, w["attn_k"]), w["attn_k_norm"]);
    const Cache kv = g.kv_write(k, g.linear(all, w["attn_v"]), file_.kv_heads);
    return g.linear(g.attention(q, kv, file_.heads, file_.reaches[index]), w["attn_output"]);
  };
  const auto ffn = [&](Value h) { return g.gated_ffn(h, w["ffn_gate"], w["ffn_up"], w["ffn_down"]); };
  x = g.add(x, convolved(g, w, "attn_conv", g.rms_norm(x, w["attn_norm"], file_.epsilon), attention));
  return g.add(x, convolved(g, w, "ffn_conv", g.rms_norm(x, w["ffn_norm"], file_.epsilon), ffn));
}

// DFlash2 convolves a sublayer's input and its output. One projection of the input varies the weights of both.
Value DFlash::convolved(Graph& g, const Weights& w, std::string_view name, Value x,
                        const std::function<Value(Value)>& sublayer) const {
  const int taps = file_.convolution_taps;
  if (taps == 0) return sublayer(x);
  const gguf::Tensor& base = w.get(name, "_base");
  const Value terms = g.linear(x, w.get(name, "_proj.weight"));
  const int count = taps * file_.width / file_.convolution_group;
  if (base.rows() != 2 * taps || g.shape(terms).width != 2 * count)
    fail(ErrorKind::bad_file, "tensor {} or its projection does not fit {} taps and groups of {}", base.name, taps,
         file_.convolution_group);
  const auto convolve = [&](Value y, int side) {
    return g.block_convolution(y, g.columns(terms, {side * count, count}), base.slice(side * taps, taps),
                               file_.convolution_group);
  };
  return convolve(sublayer(convolve(x, 0)), 1);
}

std::optional<Graph> DFlash::selector() const {
  if (file_.candidates == 0) return std::nullopt;
  Graph g;
  g.output(kPredecessor, g.embed(file_["selector_predecessor.weight"]));
  g.output(kSuccessor, g.embed(file_["selector_successor.weight"]));
  return g;
}

std::optional<Graph> DFlash::markov() const {
  const gguf::Tensor* table = file_.find("markov_w1.weight");
  if (table == nullptr) return std::nullopt;
  Graph g;
  const Value previous = g.embed(*table);
  g.output(kLogits, g.linear(previous, file_["markov_w2.weight"]));
  if (const gguf::Tensor* confidence = file_.find("conf_proj.weight"))
    g.output(kConfidence, g.linear(g.concat({g.input(kHidden, file_.width), previous}), *confidence));
  return g;
}

BlockLayout DFlash::layout() const {
  BlockLayout layout{file_.width, file_.block_size, file_.mask, file_.predicts_next};
  layout.ids = read_token_ids(file_.file, output_->rows(), vocabulary_);
  layout.candidates = file_.candidates;
  if (file_.find("conf_proj.weight") != nullptr) {
    const gguf::Tensor* bias = file_.find("conf_proj.bias");
    layout.confidence_bias = bias != nullptr ? bias->read_floats()[0] : 0;
  }
  return layout;
}

BlockStages DFlash::compile(Backend& backend) const {
  const auto if_any = [&](const std::optional<Graph>& graph) { return graph ? backend.compile(*graph) : nullptr; };
  return {backend.compile(fusion()), backend.compile(layers()), if_any(markov()), if_any(selector()), layout()};
}

}  // namespace hunch
