#include "hub/convert/mamba2.h"

#include <limits>

#include "base/error.h"

namespace hunch::hub {

void plan_mamba2(const Json& config, const Mamba2Sizes& sizes, const std::string& architecture, Plan& plan) {
  constexpr double kLargest = std::numeric_limits<double>::max(), kNoLimit = 1e30;
  const Json low = config["time_step_limit"].at(0), high = config["time_step_limit"].at(1);
  // transformers writes infinity as an object.
  if (low.real_or(0, 0, kLargest) != 0 || (!high.is_object() && high.real_or(kNoLimit, 0, kLargest) < kNoLimit))
    fail(ErrorKind::unsupported, "the model's time_step_limit is not supported");
  gguf::Metadata& metadata = plan.metadata;
  metadata.set_u32(architecture + ".ssm.conv_kernel", sizes.taps);
  metadata.set_u32(architecture + ".ssm.state_size", sizes.state);
  metadata.set_u32(architecture + ".ssm.group_count", sizes.groups);
  metadata.set_u32(architecture + ".ssm.time_step_rank", sizes.heads);
  metadata.set_u32(architecture + ".ssm.inner_size", sizes.heads * sizes.head_size);
}

void move_mamba2(const Mover& block, const Mamba2Sizes& sizes, int64_t width) {
  const int64_t inner = sizes.heads * sizes.head_size, channels = inner + 2 * sizes.groups * sizes.state;
  if (inner % sizes.groups != 0) fail(ErrorKind::bad_file, "the model's Mamba2 layers have uneven groups");
  block.matrix("ssm_in", "in_proj", width, inner + channels + sizes.heads);
  block.convolution("ssm_conv1d", "conv1d", sizes.taps, channels);
  block.put("ssm_dt.bias", block.take("dt_bias", {sizes.heads}));
  block.put("ssm_a", cut_into_rows(decay_rates(block.take("A_log", {sizes.heads})), 1));
  block.put("ssm_d", cut_into_rows(block.take("D", {sizes.heads}), 1));
  block.put("ssm_norm.weight", cut_into_rows(block.take("norm.weight", {inner}), inner / sizes.groups));
  block.matrix("ssm_out", "out_proj", inner, width);
}

}  // namespace hunch::hub
