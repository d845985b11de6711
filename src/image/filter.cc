#include "image/filter.h"

#include <algorithm>
#include <cmath>

#include "base/exact_math.h"

namespace hunch::image {
namespace {

int radius_of(Filter filter) { return filter == Filter::bilinear ? 1 : filter == Filter::bicubic ? 2 : 3; }

double sinc(double x) { return x == 0 ? 1 : exact::sincos(x * exact::kPi).sin / (x * exact::kPi); }

double response(Filter filter, double distance) {
  const double x = std::abs(distance);
  if (x >= radius_of(filter)) return 0;
  if (filter == Filter::bilinear) return 1 - x;
  if (filter == Filter::lanczos) return sinc(x) * sinc(x / 3);
  return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : (((x - 5) * x + 8) * x - 4) * -0.5;  // Keys' cubic, with a = -1/2
}

}  // namespace

std::vector<Taps> taps_of(Filter filter, int from, int to, bool is_mirrored) {
  const double step = static_cast<double>(from) / to, widening = std::max(step, 1.0);
  const double reach = radius_of(filter) * widening, narrowing = 1 / widening;
  std::vector<Taps> all(to);
  std::vector<double> responses;
  for (int line = 0; line < to; ++line) {
    const double centre = (line + 0.5) * step;
    const int first = std::max(static_cast<int>(std::floor(centre - reach + 0.5)), 0);
    const int end = std::min(static_cast<int>(std::floor(centre + reach + 0.5)), from);
    responses.clear();
    double total = 0;
    for (int source = first; source < end; ++source)
      total += responses.emplace_back(response(filter, (source - centre + 0.5) * narrowing));

    Taps& taps = all[is_mirrored ? to - 1 - line : line];
    taps.first = is_mirrored ? from - end : first;
    taps.weights.reserve(responses.size());
    for (const double each : responses)
      taps.weights.push_back(static_cast<int32_t>(std::lround(each / total * (1 << kWeightBits))));
    if (is_mirrored) std::ranges::reverse(taps.weights);
  }
  return all;
}

}  // namespace hunch::image
