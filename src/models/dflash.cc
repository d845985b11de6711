#include "models/dflash.h"

#include "base/error.h"
#include "models/weights.h"

namespace hunch {
namespace {

void expect_match(std::string_view what, int64_t own, int64_t needed) {
  if (own != needed)
    fail(ErrorKind::invalid_argument, "the drafter does not match the model: its {} is {}, and must be {}", what, own,
         needed);
}

Value scaled(Graph& g, Value x, float factor) { return factor == 1 ? x : g.scale(x, factor); }

}  // namespace

DFlash::DFlash(const DFlashFile& file, const Architecture& target)
    : file_(file),
      vocabulary_(target.shape().vocabulary),
      taps_(file.taps(target.shape().layers)),
      embedding_(file.find("token_embd.weight")),
      output_(file.find("output.weight")) {
  if (output_ == nullptr) output_ = embedding_ != nullptr ? embedding_ : &target.output();
  if (embedding_ == nullptr) embedding_ = &target.embedding();
  expect_match("width", file.width, target.shape().width);
  expect_match("vocabulary", embedding_->rows(), vocabulary_);
  const gguf::Tensor* ids = file.find(gguf::kTokenIds);
  expect_match("head's number of rows", output_->rows(), ids != nullptr ? ids->rows() * ids->width() : vocabulary_);
  if (const gguf::Tensor* table = file.find("markov_w1.weight")) {
    expect_match("Markov head's vocabulary", table->rows(), vocabulary_);
    expect_match("Markov head's number of outputs", file["markov_w2.weight"].rows(), output_->rows());
  }
  for (const char* name : {"conf_proj.weight", "conf_proj.bias"}) {
    if (file.find(name) != nullptr) expect_match("confidence head's number of outputs", file[name].rows(), 1);
  }
  try {
    expect_token(file.mask, vocabulary_);
    expect_taps(taps_, target.shape().layers);
  } catch (const Error& error) {
    fail(ErrorKind::invalid_argument, "the drafter does not match the model: {}", error.what());
  }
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
  Value x = scaled(g, g.select_rows(g.embed(*embedding_)), file_.embedding_scale);
  for (int index = 0; index < file_.reaches.size(); ++index) x = layer(g, index, fused, x);
  const Value h = g.rms_norm(x, file_["output_norm.weight"], file_.epsilon);
  g.output(kHidden, h);
  g.output(kLogits, scaled(g, g.linear(h, *output_), file_.logit_scale));
  return g;
}

// Only the block's rows ask. The context's rows pass the same matrices for their keys and values.
Value DFlash::layer(Graph& g, int index, Value fused, Value x) const {
  const Weights w(file_.file, index);
  const auto heads = [&](Value y, const gguf::Tensor& gain) {
    return g.rope(g.head_norm(y, gain, file_.rope.head_width, file_.epsilon), file_.rope);
  };
  Value h = g.rms_norm(x, w["attn_norm"], file_.epsilon);
  const Value q = heads(g.linear(h, w["attn_q"]), w["attn_q_norm"]);
  const Value all = g.merge_rows(fused, h);
  const Value k = heads(g.linear(all, w["attn_k"]), w["attn_k_norm"]);
  const Cache kv = g.kv_write(k, g.linear(all, w["attn_v"]), file_.kv_heads);
  x = g.add(x, g.linear(g.attention(q, kv, file_.heads, file_.reaches[index]), w["attn_output"]));
  h = g.rms_norm(x, w["ffn_norm"], file_.epsilon);
  return g.add(x, g.gated_ffn(h, w["ffn_gate"], w["ffn_up"], w["ffn_down"]));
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
  if (const gguf::Tensor* ids = file_.find(gguf::kTokenIds)) {
    std::vector<bool> is_listed(vocabulary_);
    for (const float id : ids->read_floats()) {
      if (!(id >= 0 && id < static_cast<float>(vocabulary_)) || is_listed[static_cast<Token>(id)])
        fail(ErrorKind::bad_file, "the drafter's d2t has the token {} twice, or outside the vocabulary of {}", id,
             vocabulary_);
      is_listed[layout.ids.emplace_back(static_cast<Token>(id))] = true;
    }
  }
  if (file_.find("conf_proj.weight") != nullptr) {
    const gguf::Tensor* bias = file_.find("conf_proj.bias");
    layout.confidence_bias = bias != nullptr ? bias->read_floats()[0] : 0;
  }
  return layout;
}

BlockStages DFlash::compile(Backend& backend) const {
  const std::optional<Graph> head = markov();
  return {backend.compile(fusion()), backend.compile(layers()), head ? backend.compile(*head) : nullptr, layout()};
}

}  // namespace hunch
