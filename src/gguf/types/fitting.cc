#include "gguf/types/fitting.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

namespace hunch::gguf {
namespace {

using Four = float __attribute__((vector_size(16)));
constexpr float kRounder = 0x1.8p23f;  // adding it rounds to an integer

float total(Four x) { return x[0] + x[1] + x[2] + x[3]; }

// Rounds a run's weights to levels in one way after another, and keeps the best line through the results.
class Search {
 public:
  Search(std::span<const float> weights, int lowest, int highest)
      : count_(weights.size() / 4),
        lowest_(Four{} + static_cast<float>(lowest)),
        highest_(Four{} + static_cast<float>(highest)) {
    std::memcpy(x_.data(), weights.data(), weights.size_bytes());
    Four squares{};
    for (size_t i = 0; i < count_; ++i) squares += x_[i] * x_[i];
    const float typical = std::sqrt(total(squares) / static_cast<float>(weights.size()));
    for (size_t i = 0; i < count_; ++i) {
      importance_[i] = typical + (x_[i] < 0 ? -x_[i] : x_[i]);
      sum_ += total(importance_[i]);
      sum_x_ += total(importance_[i] * x_[i]);
    }
  }

  // Tries the levels round((x - origin) * factor).
  void attempt(float origin, float factor, bool has_minimum) {
    Four levels{};
    Four squares{};
    Four products{};
    for (size_t i = 0; i < count_; ++i) {
      Four level = (x_[i] - origin) * factor + kRounder - kRounder;
      level = level > lowest_ ? level : lowest_;
      level = level < highest_ ? level : highest_;
      const Four weighted = importance_[i] * level;
      levels += weighted;
      squares += weighted * level;
      products += weighted * x_[i];
    }
    const double l = total(levels);
    const double ll = total(squares);
    const double lx = total(products);
    double scale = ll > 0 ? lx / ll : 0;
    double minimum = 0;
    if (const double determinant = sum_ * ll - l * l; has_minimum && determinant > 1e-6 * sum_ * ll) {
      minimum = std::min((ll * sum_x_ - l * lx) / determinant, 0.0);
      scale = (lx - minimum * l) / ll;
    } else if (has_minimum && sum_x_ < 0) {  // all levels are equal
      scale = 0;
      minimum = sum_x_ / sum_;
    }
    const double explained = scale * lx + minimum * sum_x_;  // the error is a constant less this
    if (explained <= explained_) return;
    explained_ = explained;
    best_ = {static_cast<float>(scale), static_cast<float>(minimum)};
  }

  Fit best() const { return best_; }

 private:
  size_t count_;
  Four lowest_;
  Four highest_;
  std::array<Four, 8> x_{};
  std::array<Four, 8> importance_{};
  double sum_ = 0;
  double sum_x_ = 0;
  double explained_ = 0;
  Fit best_{};
};

}  // namespace

float extreme(std::span<const float> values) {
  float result = 0;
  for (const float value : values) {
    if (std::fabs(value) > std::fabs(result)) result = value;
  }
  return result;
}

float inverse(float scale) { return std::fabs(scale) > 1e-30f ? 1 / scale : 0; }

int round_within(float value, int low, int high) {
  const float within =
      value > static_cast<float>(low) ? std::min(value, static_cast<float>(high)) : static_cast<float>(low);
  return static_cast<int>(within + kRounder - kRounder);
}

Fit fit_with_minimum(std::span<const float> weights, int highest) {
  const float low = std::min(std::ranges::min(weights), 0.0f);
  const float per_level = inverse(std::ranges::max(weights) - low);
  Search search(weights, 0, highest);
  // Grids a little wider and narrower than the range, from either end.
  for (int stretch = -4; stretch <= 4; ++stretch) {
    const float extra = 0.25f * static_cast<float>(stretch);
    const float factor = (static_cast<float>(highest) + extra) * per_level;
    search.attempt(low, factor, true);
    if (stretch != 0) search.attempt(low + extra * inverse(factor), factor, true);
  }
  return search.best();
}

float fit_centred(std::span<const float> weights, int offset) {
  const float per_level = -inverse(extreme(weights));
  Search search(weights, -offset, offset - 1);
  for (int stretch = -12; stretch <= 2; ++stretch)
    search.attempt(0, (static_cast<float>(offset) + 0.25f * static_cast<float>(stretch)) * per_level, false);
  return search.best().scale;
}

}  // namespace hunch::gguf
