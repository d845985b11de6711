#include "hub/convert/rope.h"

#include "base/error.h"
#include "base/exact_math.h"

namespace hunch::hub {
namespace {

constexpr double kMinFactor = 1e-3;
constexpr double kMaxFactor = 1e6;

// What each frequency is divided by. One that makes many turns within the original context stays, one that makes few is
// slowed by `factor`, and between the two the frequencies blend.
std::vector<float> llama3_divisors(const Json& scaling, double base, int head_size) {
  const double factor = scaling["factor"].real(kMinFactor, kMaxFactor);
  const double few_turns = scaling["low_freq_factor"].real(kMinFactor, kMaxFactor);
  const double many_turns = scaling["high_freq_factor"].real(few_turns, kMaxFactor);
  const double context = scaling["original_max_position_embeddings"].real(1, INT32_MAX);
  std::vector<float> divisors(head_size / 2);
  for (int i = 0; i < head_size / 2; ++i) {
    const double turns = context * exact::pow(base, -2.0 * i / head_size) / (2 * exact::kPi);
    double kept = turns >= many_turns ? 1 : 0;
    if (turns > few_turns && turns < many_turns) kept = (turns - few_turns) / (many_turns - few_turns);
    divisors[i] = static_cast<float>(1 / (kept + (1 - kept) / factor));
  }
  return divisors;
}

}  // namespace

void plan_rope(const Json& config, const std::string& architecture, int head_size, Plan& plan) {
  // Transformers 5 gathers in rope_parameters what earlier versions kept in rope_scaling and at the top level.
  const Json parameters = config["rope_parameters"];
  const Json scaling = config["rope_scaling"] ? config["rope_scaling"] : parameters;
  const auto setting = [&](std::string_view key) {
    return scaling[key] ? scaling[key] : parameters[key] ? parameters[key] : config[key];
  };
  if (setting("partial_rotary_factor").real_or(1, 0, 1) != 1) {
    fail(ErrorKind::unsupported, "the model's partial_rotary_factor is not supported");
  }
  if (config["rope_interleaved"].flag_or(false)) {
    fail(ErrorKind::unsupported, "the model's rope_interleaved is not supported");
  }
  const double base = setting("rope_theta").real_or(10000, 1, 1e12);
  plan.metadata.set_f32(architecture + ".rope.freq_base", static_cast<float>(base));
  plan.metadata.set_u32(architecture + ".rope.dimension_count", head_size);

  const std::string type = scaling["rope_type"].string_or(scaling["type"].string_or("default"));
  if (type == "linear") {
    plan.metadata.set_string(architecture + ".rope.scaling.type", type);
    plan.metadata.set_f32(architecture + ".rope.scaling.factor",
                          static_cast<float>(scaling["factor"].real(kMinFactor, kMaxFactor)));
  } else if (type == "llama3") {
    plan.computed.push_back({"rope_freqs.weight", llama3_divisors(scaling, base, head_size)});
  } else if (type != "default") {
    fail(ErrorKind::unsupported, "the RoPE scaling \"{}\" is not supported (hunch converts linear and llama3)", type);
  }
}

}  // namespace hunch::hub
