#include "models/qwen35.h"

#include "models/families.h"

namespace hunch {

Qwen35::Qwen35(const gguf::Reader& file)
    : Decoder(file),
      is_recurrent_(keys_.pattern("attention.recurrent_layers", "full_attention_interval", shape_.layers, 4)),
      state_{.key_heads = keys_.integer("ssm.group_count", 1, 1024),
             .heads = keys_.integer("ssm.time_step_rank", 1, 1024),
             .width = keys_.integer("ssm.state_size", 1, 1024),
             .taps = keys_.integer("ssm.conv_kernel", 2, StateShape::kMaxTaps)} {
  is_recurrent_.resize(blocks_);
  // The frequencies take a picture's time, row and column in turn, until an axis has its share.
  std::vector<int64_t> shares = keys_.integers("rope.dimension_sections");
  if (shares.size() < 3) shares = {11, 11, 10};
  for (int i = 0; i < rope_.frequencies.size(); ++i)
    rope_.axes.push_back(i / 3 < shares[i % 3] ? static_cast<Axis>(i % 3) : Axis::time);
  look_for_prediction_head();
}

Value Qwen35::layer(const Layer& l, Value x) const {
  Value h = l.norm(x, "attn_norm");
  x = l.narrow(x);
  x = l.g.add(x, mix_tokens(l, h));
  h = l.norm(x, "post_attention_norm");
  x = l.g.add(x, feed_forward(l, h));
  return l.w.find("ffn_gate_inp") == nullptr ? x : l.g.add(x, l.gated_shared_expert(h));
}

// Each head's query is followed by its gate.
Value Qwen35::attention(const Layer& l, Value h) const {
  const HeadShape shape = heads_of(l.index);
  Qkv qkv = l.project(h, {2 * shape.heads, shape.kv_heads, shape.width});
  const Value gates = l.narrow(l.g.columns(qkv.q, {shape.width, shape.width, 2 * shape.width}, shape.heads));
  qkv.q = l.g.columns(qkv.q, {0, shape.width, 2 * shape.width}, shape.heads);
  const Value attended = attend(l, h, l.rotated(l.with_head_norms(qkv, shape), l.shared.rope));
  return l.linear(l.g.gate(gates, attended, Activation::sigmoid), "attn_output");
}

Value Qwen35::delta_net(const Layer& l, Value h) const {
  const auto [channels, gates] = l.linear_pair(h, "attn_qkv", "attn_gate", "attn_qkv_gate", state_.channels);
  const auto [strengths, decays] = l.linear_pair(h, "ssm_beta", "ssm_alpha", "ssm_beta_alpha", state_.heads);
  const Value y =
      l.g.delta_net(channels, decays, strengths,
                    {state_, l.w["ssm_conv1d"], l.w.get("ssm_a", ""), l.w.get("ssm_dt", ".bias"), epsilon_});
  const Value normed = l.head_norm(y, "ssm_norm", state_.width);
  return l.linear(l.narrow(l.g.gate(gates, normed, state_gate_)), "ssm_out");
}

std::unique_ptr<Architecture> open_qwen35(const gguf::Reader& file) { return std::make_unique<Qwen35>(file); }

}  // namespace hunch
