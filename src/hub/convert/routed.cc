#include "hub/convert/routed.h"

#include "base/error.h"

namespace hunch::hub {

void plan_router(const Json& config, const std::string& architecture, Plan& plan) {
  const std::string score = config["scoring_func"].string_or("sigmoid");
  const std::string method = config["topk_method"].string_or("noaux_tc");
  const int function = score == "softmax" ? 1 : score == "sigmoid" ? 2 : score == "sqrtsoftplus" ? 4 : 0;
  if (function == 0 || (score == "softmax") != (method == "greedy" || method == "group_limited_greedy"))
    fail(ErrorKind::unsupported, "a router with the scoring_func {} and the topk_method {} is not supported", score,
         method);
  const int64_t groups = method == "greedy" ? 1 : config["n_group"].integer_or(1, 1, 64);
  gguf::Metadata& metadata = plan.metadata;
  metadata.set_u32(architecture + ".expert_gating_func", function);
  metadata.set_u32(architecture + ".expert_group_count", groups);
  metadata.set_u32(architecture + ".expert_group_used_count",
                   groups == 1 ? 1 : config["topk_group"].integer(1, groups));
  metadata.set_flag(architecture + ".expert_weights_norm", config["norm_topk_prob"].flag_or(true));
  metadata.set_f32(architecture + ".expert_weights_scale",
                   static_cast<float>(config["routed_scaling_factor"].real_or(1, 1e-6, 1e6)));
  metadata.set_u32(architecture + ".expert_shared_count", config["n_shared_experts"].integer_or(0, 0, 64));
}

void move_routed_ffn(const Json& config, const Mover& layer) {
  const Sizes sizes(config);
  if (!layer.has("mlp.gate.weight")) return layer.ffn(sizes.width, sizes.ffn_width);
  layer.experts(sizes.width, sizes.expert_width, expert_count(config));
  if (config["scoring_func"].string_or("sigmoid") != "softmax")
    layer.put("exp_probs_b.bias", layer.take("mlp.gate.e_score_correction_bias", {expert_count(config)}));
  if (const auto shared = static_cast<int>(config["n_shared_experts"].integer_or(0, 0, 64)))
    layer.ffn(sizes.width, shared * sizes.expert_width, "mlp.shared_experts.", "_shexp");
}

}  // namespace hunch::hub
