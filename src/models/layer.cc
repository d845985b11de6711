#include "models/layer.h"

#include <algorithm>
#include <numeric>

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

std::vector<Value> Layer::linear_parts(Value x, std::string_view name, const std::vector<int>& sizes) const {
  const gguf::Tensor& joint = w[name];
  const int64_t rest = joint.rows() - std::accumulate(sizes.begin(), sizes.end(), int64_t{0});
  if (joint.shape.size() != 2 || rest < 1) expect_rows(joint, joint.rows() - rest + 1);
  // A bias cannot be cut as a matrix's rows can.
  const std::optional<Value> all = w.optional(name, ".bias") ? std::optional(linear(x, name)) : std::nullopt;
  std::vector<Value> parts;
  for (int first = 0; parts.size() <= sizes.size(); first += g.shape(parts.back()).width) {
    const int64_t size = parts.size() < sizes.size() ? sizes[parts.size()] : rest;
    parts.push_back(all ? g.columns(*all, {first, static_cast<int>(size)}) : g.linear(x, joint.slice(first, size)));
  }
  return parts;
}

std::pair<Value, Value> Layer::linear_pair(Value x, std::string_view first, std::string_view second,
                                           std::string_view joint, int first_size) const {
  if (w.find(joint) == nullptr) return {linear(x, first), linear(x, second)};
  const std::vector<Value> parts = linear_parts(x, joint, {first_size});
  return {parts[0], parts[1]};
}

Value Layer::token_ids() const {
  if (!shared.inputs) fail(ErrorKind::bad_file, "the model's block {} cannot read token ids", index);
  return *shared.inputs;
}

Cache Layer::write_pooled(Value rows, Rope rope, int block) const {
  rope.shift = 1 - block;
  return g.row_write(g.rope(rows, rope), 0, block);
}

Qkv Layer::project(Value x, const HeadShape& shape) const {
  const gguf::Tensor* joint = w.find("attn_qkv");
  if (joint == nullptr) return {linear(x, "attn_q"), linear(x, "attn_k"), linear(x, "attn_v")};
  const int queries = shape.heads * shape.width;
  const int keys = shape.kv_heads * shape.width;
  expect_rows(*joint, queries + 2 * keys);
  const std::vector<Value> parts = linear_parts(x, "attn_qkv", {queries, keys});
  return {parts[0], parts[1], parts[2]};
}

Qkv Layer::with_head_norms(Qkv x, const HeadShape& shape) const {
  return {head_norm(x.q, "attn_q_norm", shape.width), head_norm(x.k, "attn_k_norm", shape.width), x.v};
}

Value Layer::attend(Qkv x, const HeadShape& shape, int window, Scoring scoring, bool sees_picture) const {
  const Cache cache = shared.caches[index] = g.kv_write(x.k, x.v, shape.kv_heads, window);
  return narrow(
      g.attention(x.q, cache, shape.heads, {.window = window, .sees_picture = sees_picture}, std::move(scoring)));
}

Value Layer::ffn(Value x, Activation activation, std::string_view suffix) const {
  const auto name = [&](std::string_view part) { return fmt::format("ffn_{}{}", part, suffix); };
  if (activation == Activation::relu) {
    const Value raised = linear(x, name("up"));
    return linear(g.gate(raised, raised, activation), name("down"));
  }
  const gguf::Tensor& up = w[name("up")];
  const gguf::Tensor& down = w[name("down")];
  if (w.find(name("gate")) != nullptr || up.rows() != 2 * down.width())
    return g.gated_ffn(x, w[name("gate")], up, down, activation);
  return g.gated_ffn(x, up.slice(0, down.width()), up.slice(down.width(), down.width()), down, activation);
}

op::Experts Layer::experts_of(int used, Activation activation, Routing routing) const {
  if (routing.score != Routing::Score::softmax) routing.biases = w.optional("exp_probs_b", ".bias");
  const ExpertStack down = stack_of(w, "ffn_down_exps");
  if (activation == Activation::relu) return {stack_of(w, "ffn_up_exps"), {}, down, used, activation, routing};
  const bool is_joint = w.find("ffn_gate_up_exps") != nullptr;
  return {is_joint ? stack_of(w, "ffn_gate_up_exps", 0, 2) : stack_of(w, "ffn_gate_exps"),
          is_joint ? stack_of(w, "ffn_gate_up_exps", 1, 2) : stack_of(w, "ffn_up_exps"),
          down,
          used,
          activation,
          routing};
}

Value Layer::gated_shared_expert(Value x) const {
  const Value gate = linear(x, "ffn_gate_inp_shexp");
  return g.gate(gate, ffn(x, Activation::silu, "_shexp"), Activation::sigmoid);
}

}  // namespace hunch
