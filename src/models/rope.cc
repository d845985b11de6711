#include "models/rope.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/exact_math.h"
#include "models/weights.h"

namespace hunch {
namespace {

constexpr double kLargest = 1e12;
constexpr double kLeastDivisor = 0.25;

Rope plain_rope(int head_width, int pairs, double base) {
  Rope rope{.head_width = head_width, .pairs_halves = true};
  for (int i = 0; i < pairs; ++i) rope.frequencies.push_back(exact::pow(base, -static_cast<double>(i) / pairs));
  return rope;
}

void divide_by(const gguf::Tensor& tensor, Rope& rope) {
  if (tensor.rows() != 1 || tensor.width() != rope.frequencies.size())
    fail(ErrorKind::bad_file, "tensor {} should hold {} values", tensor.name, rope.frequencies.size());
  auto frequency = rope.frequencies.begin();
  for (const float divisor : tensor.read_floats()) {
    if (!(divisor >= kLeastDivisor))
      fail(ErrorKind::bad_file, "the model's RoPE divisor is {}, which is out of range", divisor);
    *frequency++ /= divisor;
  }
}

double scaling_factor(Keys& keys) {
  const double factor = keys.real("rope.scaling.factor", 0, kLargest, 1);
  if (factor < kLeastDivisor)
    fail(ErrorKind::bad_file, "the model's RoPE scaling factor is {}, which is out of range", factor);
  return factor;
}

int original_context(Keys& keys) {
  constexpr std::string_view kKey = "rope.scaling.original_context_length";
  return keys.integer(keys.has(kKey) ? kKey : "context_length", 1, INT32_MAX);
}

// Pairs that turn many times within the original context stay, those that turn little are slowed by the factor, and
// between the two they blend.
void apply_yarn(Keys& keys, double base, Rope& rope) {
  const int original = original_context(keys);
  const bool rounds_ramp = keys.flag("rope.scaling.yarn_truncate", true);
  const double factor = scaling_factor(keys);
  const auto pairs = static_cast<double>(rope.frequencies.size());
  const auto pair_with = [&](std::string_view turns, double usual) {
    return pairs * exact::log(original / (2 * exact::kPi * keys.real(turns, 1e-6, kLargest, usual))) /
           std::max(exact::log(base), 1e-6);
  };
  const double fast = pair_with("rope.scaling.yarn_beta_fast", 32);
  const double slow = pair_with("rope.scaling.yarn_beta_slow", 1);
  const double first = std::max(rounds_ramp ? std::floor(fast) : fast, 0.0);
  const double last = std::min(rounds_ramp ? std::ceil(slow) : slow, 2 * pairs - 1);
  for (int i = 0; i < rope.frequencies.size(); ++i) {
    const double slowed = std::clamp((i - first) / std::max(last - first, 0.001), 0.0, 1.0);
    rope.frequencies[i] *= 1 - slowed + slowed / factor;
  }
  const double log_factor = 0.1 * exact::log(std::max(factor, 1.0));
  const double below = keys.real("rope.scaling.yarn_log_multiplier", 0, 100, 0);
  const double above = below == 0 ? 1 : keys.real("rope.scaling.mscale", 0, 100, 1);
  const double usual = (1 + log_factor * above) / (1 + log_factor * below);
  rope.magnitude *= keys.real("rope.scaling.yarn_attn_factor", 0, 100, usual);
}

constexpr std::string_view kBaseKey = "rope.freq_base";

int read_pairs(Keys& keys, int head_width) {
  const auto turning = static_cast<int>(head_width * keys.real("rope.partial_rotary_factor", 0, 1, 1));
  return keys.integer("rope.dimension_count", 2, head_width, std::max(turning, 2)) / 2;
}

// `divisors` may be null.
Rope scaled_rope(Keys& keys, int head_width, const gguf::Tensor* divisors, std::string_view base_key = kBaseKey) {
  const double base = keys.real(base_key, 1, kLargest, 10000);
  Rope rope = plain_rope(head_width, read_pairs(keys, head_width), base);
  if (divisors != nullptr) divide_by(*divisors, rope);
  rope.magnitude = keys.real("rope.scaling.attn_factor", 0, 100, 1);
  keys.allow("rope.freq_base_swa", base, base);

  const std::string_view type = keys.string("rope.scaling.type", "linear");
  if (type == "yarn") {
    apply_yarn(keys, base, rope);
  } else if (type == "linear") {
    for (const double factor = scaling_factor(keys); double& frequency : rope.frequencies) frequency /= factor;
  } else if (type != "none" && type != "default" && type != "longrope") {
    fail(ErrorKind::unsupported, "the RoPE scaling '{}' is not supported", type);
  }
  return rope;
}

}  // namespace

Rope read_rope(const gguf::Reader& file, Keys& keys, int head_width) {
  const Weights weights(file);
  const bool has_two_lists = weights.find("rope_factors_long") != nullptr ||
                             weights.find("rope_factors_short") != nullptr ||
                             keys.string("rope.scaling.type", "") == "longrope";
  if (const gguf::Tensor* divisors = weights.find("rope_freqs"); divisors != nullptr || !has_two_lists)
    return scaled_rope(keys, head_width, divisors);

  Rope rope = scaled_rope(keys, head_width, &weights["rope_factors_short"]);
  rope.long_frequencies = scaled_rope(keys, head_width, &weights["rope_factors_long"]).frequencies;
  rope.short_context = original_context(keys);
  if (!keys.has("rope.scaling.attn_factor")) {
    const double stretch = keys.integer("context_length", 1, INT32_MAX) / static_cast<double>(rope.short_context);
    rope.magnitude *= std::sqrt(1 + exact::log(std::max(stretch, 1.0)) / exact::log(std::max(rope.short_context, 2)));
  }
  return rope;
}

Rope read_unscaled_rope(Keys& keys, int head_width) {
  return plain_rope(head_width, read_pairs(keys, head_width), keys.real(kBaseKey, 1, kLargest, 10000));
}

Rope read_rope_with_base(Keys& keys, int head_width, std::string_view base_key) {
  return scaled_rope(keys, head_width, nullptr, base_key);
}

Rope at_end_of_head(Rope rope, int head_width) {
  rope.head_width = head_width;
  rope.first = head_width - 2 * static_cast<int>(rope.frequencies.size());
  rope.pairs_halves = false;
  return rope;
}

Rope read_sliding_rope(Keys& keys, int head_width) {
  return plain_rope(head_width, keys.integer("rope.dimension_count_swa", 2, head_width, head_width) / 2,
                    keys.real("rope.freq_base_swa", 1, kLargest, 10000));
}

bool is_rope_tensor(std::string_view name) {
  return name == "rope_freqs.weight" || name == "rope_factors_long.weight" || name == "rope_factors_short.weight";
}

}  // namespace hunch
