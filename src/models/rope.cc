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

Rope plain_rope(int head_width, int pairs, double base, bool pairs_halves) {
  Rope rope{head_width, {}, pairs_halves};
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

double scaling_factor(const Keys& keys) {
  const double factor = keys.real("rope.scaling.factor", 0, kLargest, keys.real("rope.scale_linear", 0, kLargest, 0));
  if (factor != 0 && factor < kLeastDivisor)
    fail(ErrorKind::bad_file, "the model's RoPE scaling factor is {}, which is out of range", factor);
  return factor == 0 ? 1 : factor;
}

// Pairs that turn many times within the original context stay, those that turn little are slowed by the factor, and
// between the two they blend.
void apply_yarn(const Keys& keys, double base, int original, bool rounds_ramp, Rope& rope) {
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
  const double warmth = 0.1 * exact::log(std::max(factor, 1.0));
  const double usual = (1 + warmth) / (1 + warmth * keys.real("rope.scaling.yarn_log_multiplier", 0, 100, 0));
  rope.magnitude *= keys.real("rope.scaling.yarn_attn_factor", 0, 100, usual);
}

}  // namespace

Rope read_rope(const gguf::Reader& file, std::string_view architecture, int head_width, RopeStyle style) {
  const Keys keys(file.metadata(), architecture);
  const Weights weights(file);
  const double base = keys.real("rope.freq_base", 1, kLargest, 10000);
  Rope rope = plain_rope(head_width, keys.integer("rope.dimension_count", 2, head_width, head_width) / 2, base,
                         style.pairs_halves);
  rope.magnitude = keys.real("rope.scaling.attn_factor", 0, 100, 1);
  const auto trained = [&] { return keys.integer("context_length", 1, INT32_MAX); };
  const auto original = [&] { return keys.integer("rope.scaling.original_context_length", 1, INT32_MAX, trained()); };

  if (const gguf::Tensor* divisors = weights.find("rope_freqs")) {
    divide_by(*divisors, rope);
  } else if (weights.find("rope_factors_long") != nullptr) {
    Rope of_long = rope;
    divide_by(weights["rope_factors_long"], of_long);
    divide_by(weights["rope_factors_short"], rope);
    rope.long_frequencies = of_long.frequencies;
    rope.short_context = original();
  }

  const std::string_view type = keys.string("rope.scaling.type", "linear");
  if (type == "yarn") {
    apply_yarn(keys, base, original(), style.rounds_ramp, rope);
  } else if (type == "linear") {
    for (const double factor = scaling_factor(keys); double& frequency : rope.frequencies) frequency /= factor;
  } else if (type != "none" && type != "longrope") {
    fail(ErrorKind::unsupported, "the RoPE scaling '{}' is not supported", type);
  }
  return rope;
}

Rope read_sliding_rope(const Keys& keys, int head_width) {
  return plain_rope(head_width, keys.integer("rope.dimension_count_swa", 2, head_width, head_width) / 2,
                    keys.real("rope.freq_base_swa", 1, kLargest, 10000), true);
}

bool is_rope_tensor(std::string_view name) {
  return name == "rope_freqs.weight" || name == "rope_factors_long.weight" || name == "rope_factors_short.weight";
}

}  // namespace hunch
