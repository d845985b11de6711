#include "models/mamba2.h"

namespace hunch {
namespace {

StateShape read_scan_shape(Keys& keys) {
  const int heads = keys.integer("ssm.time_step_rank", 1, 1024);
  keys.follow_from_shapes({"ssm.conv_kernel"});
  return {.key_heads = keys.integer("ssm.group_count", 1, heads),
          .heads = heads,
          .width = keys.integer("ssm.state_size", 1, 1024),
          .columns = keys.integer("ssm.inner_size", heads, 1 << 17) / heads,
          .is_scan = true};
}

}  // namespace

Mamba2::Mamba2(Keys& keys, float epsilon)
    : shape_(read_scan_shape(keys)), epsilon_(static_cast<float>(keys.real("ssm.norm_epsilon", 0, 1, epsilon))) {}

Value Mamba2::record(const Layer& l, Value h) const {
  const int inner = shape_.heads * shape_.columns;
  const std::vector<Value> parts = l.linear_parts(h, "ssm_in", {inner, shape_.channels});  // gates, channels and steps
  const Value mixed = l.g.row_wise(row::Convolve{l.w["ssm_conv1d"], l.w.optional("ssm_conv1d", ".bias")}, {parts[1]});
  const Value y =
      l.g.scan(l.g.silu(mixed), parts[2],
               {shape_, flattened(l.w.get("ssm_a", "")), l.w.get("ssm_dt", ".bias"), flattened(l.w.get("ssm_d", ""))});
  const Value gated = l.narrow(l.g.gate(parts[0], y, Activation::silu));
  return l.linear(l.g.head_norm(gated, flattened(l.w["ssm_norm"]), inner / shape_.key_heads, epsilon_), "ssm_out");
}

}  // namespace hunch
