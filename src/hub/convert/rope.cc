#include "hub/convert/rope.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/exact_math.h"

namespace hunch::hub {
namespace {

constexpr double kMinFactor = 1e-3;
constexpr double kMaxFactor = 1e6;

// What each frequency is divided by. One that makes many turns within the original context stays, one that makes few is
// slowed by `factor`, and between the two the frequencies blend.
std::vector<float> llama3_divisors(const Json& scaling, double context, double base, int head_size) {
  const double factor = scaling["factor"].real(kMinFactor, kMaxFactor);
  const double few_turns = scaling["low_freq_factor"].real(kMinFactor, kMaxFactor);
  const double many_turns = scaling["high_freq_factor"].real(few_turns, kMaxFactor);
  std::vector<float> divisors(head_size / 2);
  for (int i = 0; i < head_size / 2; ++i) {
    const double turns = context * exact::pow(base, -2.0 * i / head_size) / (2 * exact::kPi);
    double kept = turns >= many_turns ? 1 : 0;
    if (turns > few_turns && turns < many_turns) kept = (turns - few_turns) / (many_turns - few_turns);
    divisors[i] = static_cast<float>(1 / (kept + (1 - kept) / factor));
  }
  return divisors;
}

double stretch(const Json& config) {
  const Json stated = rope_setting(config, "factor");
  return stated ? stated.real(kMinFactor, kMaxFactor)
                : config["max_position_embeddings"].real(1, INT32_MAX) / original_context(config);
}

// Latent attention scales whole scores by mscale_all_dim, of which GGUF keeps a tenth, and the rotation by nothing.
void plan_latent_yarn(const Json& config, const std::string& prefix, gguf::Metadata& metadata) {
  const double all = rope_setting(config, "mscale_all_dim").real_or(0, 0, kMaxFactor);
  if (all == 0) return;
  if (rope_setting(config, "mscale").real_or(0, 0, kMaxFactor) != all || rope_setting(config, "attention_factor"))
    fail(ErrorKind::unsupported, "an mscale that differs from mscale_all_dim is not supported");
  metadata.set_f32(prefix + "yarn_log_multiplier", static_cast<float>(0.1 * all));
}

void plan_yarn(const Json& config, const std::string& prefix, gguf::Metadata& metadata) {
  const auto copy = [&](const char* key, const char* source) {
    if (const Json value = rope_setting(config, source))
      metadata.set_f32(prefix + key, static_cast<float>(value.real(0, kMaxFactor)));
  };
  metadata.set_f32(prefix + "factor", static_cast<float>(stretch(config)));
  copy("yarn_beta_fast", "beta_fast");
  copy("yarn_beta_slow", "beta_slow");
  copy("yarn_attn_factor", "attention_factor");
  // The engine does as each architecture's published models do. A drafter does as its target does.
  if (prefix.starts_with("eagle3.") || prefix.starts_with("dflash."))
    metadata.set_flag(prefix + "yarn_truncate", rope_setting(config, "truncate").flag_or(true));
  else if (rope_setting(config, "truncate").flag_or(true) == prefix.starts_with("gpt-oss."))
    fail(ErrorKind::unsupported, "this architecture is not supported with that value of YaRN's truncate");
  if (prefix.starts_with("deepseek2.")) return plan_latent_yarn(config, prefix, metadata);
  if (!rope_setting(config, "mscale") || !rope_setting(config, "mscale_all_dim")) return;
  if (rope_setting(config, "mscale").real(0, kMaxFactor) != 1)
    fail(ErrorKind::unsupported, "the model's mscale is not supported");
  copy("yarn_log_multiplier", "mscale_all_dim");
}

void plan_longrope(const Json& config, const std::string& prefix, int pairs, Plan& plan) {
  const double usual = std::sqrt(1 + exact::log(std::max(stretch(config), 1.0)) / exact::log(original_context(config)));
  plan.metadata.set_f32(prefix + "attn_factor",
                        static_cast<float>(rope_setting(config, "attention_factor").real_or(usual, 0, 100)));
  for (const char* kind : {"long", "short"}) {
    const Json list = rope_setting(config, fmt::format("{}_factor", kind));
    if (list.size() != pairs) fail(ErrorKind::bad_file, "the model's {}_factor should have {} numbers", kind, pairs);
    std::vector<float> divisors(pairs);
    for (int i = 0; i < pairs; ++i) divisors[i] = static_cast<float>(list.at(i).real(kMinFactor, kMaxFactor));
    plan.computed.push_back({fmt::format("rope_factors_{}.weight", kind), std::move(divisors)});
  }
}

Json scaling_type(const Json& scaling) { return scaling["rope_type"] ? scaling["rope_type"] : scaling["type"]; }

// Transformers 5 gathers in rope_parameters what earlier versions kept in rope_scaling and at the top level.
Json rope_parameters(const Json& config) {
  const bool is_stated = config["rope_parameters"] || scaling_type(config["rope_scaling"]);
  const Json all = config[is_stated ? "rope_parameters" : "default_rope_parameters"];
  return all["full_attention"] ? all["full_attention"] : all;
}

}  // namespace

Json rope_setting(const Json& config, std::string_view key) {
  const Json old = config["rope_scaling"][key];
  return old ? old : rope_parameters(config)[key] ? rope_parameters(config)[key] : config[key];
}

double original_context(const Json& config) {
  constexpr std::string_view kKey = "original_max_position_embeddings";
  const Json stated = config[kKey] ? config[kKey] : rope_setting(config, kKey);
  return (stated ? stated : config["max_position_embeddings"]).real(2, INT32_MAX);
}

void expect_whole_rotation(const Json& config) {
  if (rope_setting(config, "partial_rotary_factor").real_or(1, 0, 1) != 1)
    fail(ErrorKind::unsupported, "the model's partial_rotary_factor is not supported");
}

void plan_rope(const Json& config, const std::string& architecture, int head_size, Plan& plan) {
  if (config["rope_interleaved"].flag_or(false)) {
    fail(ErrorKind::unsupported, "the model's rope_interleaved is not supported");
  }
  const Json scaling = scaling_type(config["rope_scaling"]) ? config["rope_scaling"] : rope_parameters(config);
  std::string type = scaling_type(scaling).string_or("default");
  if (type == "su" || (type == "yarn" && architecture == "phi3")) type = "longrope";  // its earlier names
  const double base = rope_setting(config, "rope_theta").real_or(10000, 1, 1e12);
  const int turning = static_cast<int>(head_size * rope_setting(config, "partial_rotary_factor").real_or(1, 0, 1));
  const std::string prefix = architecture + ".rope.scaling.";
  gguf::Metadata& metadata = plan.metadata;
  metadata.set_f32(architecture + ".rope.freq_base", static_cast<float>(base));
  metadata.set_u32(architecture + ".rope.dimension_count", type == "proportional" ? head_size : turning);

  if (type == "linear") {
    metadata.set_string(prefix + "type", type);
    metadata.set_f32(prefix + "factor", static_cast<float>(scaling["factor"].real(kMinFactor, kMaxFactor)));
  } else if (type == "llama3") {
    plan.computed.push_back({"rope_freqs.weight", llama3_divisors(scaling, original_context(config), base, turning)});
  } else if (type == "yarn") {
    metadata.set_string(prefix + "type", type);
    metadata.set_u32(prefix + "original_context_length", static_cast<uint32_t>(original_context(config)));
    plan_yarn(config, prefix, metadata);
  } else if (type == "longrope") {
    metadata.set_u32(prefix + "original_context_length", static_cast<uint32_t>(original_context(config)));
    plan_longrope(config, prefix, turning / 2, plan);
  } else if (type == "proportional") {  // all channels pair up, but only the fastest pairs turn
    constexpr float kStill = 1e30f;
    std::vector<float> divisors(turning / 2, static_cast<float>(scaling["factor"].real_or(1, kMinFactor, kMaxFactor)));
    divisors.resize(head_size / 2, kStill);
    plan.computed.push_back({"rope_freqs.weight", std::move(divisors)});
  } else if (type == "default") {
    if (architecture == "gpt-oss") metadata.set_string(prefix + "type", "none");  // whose files have YaRN unless told
  } else {
    fail(ErrorKind::unsupported,
         "the RoPE scaling \"{}\" is not supported (hunch converts linear, llama3, yarn, longrope and proportional)",
         type);
  }
}

}  // namespace hunch::hub
