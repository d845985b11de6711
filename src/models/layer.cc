#include "models/layer.h"

#include <algorithm>

namespace hunch {
namespace {

// Equal parts of the rows of each expert's matrix. The graph checks the shape.
ExpertStack stack_of(const Weights& w, std::string_view name, int part = 0, int parts = 1) {
  const gguf::Tensor& tensor = w[name];
  const int rows = tensor.shape.size() == 3 ? static_cast<int>(std::min<int64_t>(tensor.shape[1] / parts, 1 << 24)) : 0;
  if (parts > 1) return {tensor, part * rows, rows};
  return {tensor, 0, rows, w.optional(name, ".bias"), w.optional(name, ".scale")};
}

void expect_rows(const gguf::Tensor& tensor, int64_t rows) {
  if (tensor.shape.size() != 2 || tensor.rows() != rows)
    fail(ErrorKind::bad_file, "tensor {} has {} rows, but the model needs {}", tensor.name, tensor.rows(), rows);
}

}  // namespace

Value Layer::scaled_by(Value x, std::string_view name) const {
  const gguf::Tensor* scale = w.find(name);
  if (scale == nullptr || scale->rows() * scale->width() != 1) return x;  // any other is refused as unused
  g.note(*scale);
  return g.scale(x, scale->read_floats()[0]);
}

Qkv Layer::project(Value x, const HeadShape& shape) const {
  const gguf::Tensor* joint = w.find("attn_qkv");
  if (joint == nullptr) return {linear(x, "attn_q"), linear(x, "attn_k"), linear(x, "attn_v")};
  const int queries = shape.heads * shape.width;
  const int keys = shape.kv_heads * shape.width;
  expect_rows(*joint, queries + 2 * keys);
  if (w.optional("attn_qkv", ".bias")) {  // which cannot be cut as a matrix's rows can
    const Value all = linear(x, "attn_qkv");
    return {g.columns(all, {0, queries}), g.columns(all, {queries, keys}), g.columns(all, {queries + keys, keys})};
  }
  return {g.linear(x, joint->slice(0, queries)), g.linear(x, joint->slice(queries, keys)),
          g.linear(x, joint->slice(queries + keys, keys))};
}

Qkv Layer::with_head_norms(Qkv x, const HeadShape& shape) const {
  return {head_norm(x.q, "attn_q_norm", shape.width), head_norm(x.k, "attn_k_norm", shape.width), x.v};
}

Value Layer::attend(Qkv x, const HeadShape& shape, int window, Scoring scoring) const {
  const Cache cache = shared.caches[index] = g.kv_write(x.k, x.v, shape.kv_heads, window);
  return narrow(g.attention(x.q, cache, shape.heads, {.window = window}, std::move(scoring)));
}

Value Layer::ffn(Value x, Activation activation, std::string_view suffix) const {
  const auto name = [&](std::string_view part) { return fmt::format("ffn_{}{}", part, suffix); };
  const gguf::Tensor& up = w[name("up")];
  const gguf::Tensor& down = w[name("down")];
  if (w.find(name("gate")) != nullptr || up.rows() != 2 * down.width())
    return g.gated_ffn(x, w[name("gate")], up, down, activation);
  return g.gated_ffn(x, up.slice(0, down.width()), up.slice(down.width(), down.width()), down, activation);
}

Value Layer::experts(Value x, Value scores, int used, Activation activation) const {
  const bool is_joint = w.find("ffn_gate_up_exps") != nullptr;
  return g.experts(x, scores,
                   {is_joint ? stack_of(w, "ffn_gate_up_exps", 0, 2) : stack_of(w, "ffn_gate_exps"),
                    is_joint ? stack_of(w, "ffn_gate_up_exps", 1, 2) : stack_of(w, "ffn_up_exps"),
                    stack_of(w, "ffn_down_exps"), used, activation});
}

}  // namespace hunch
