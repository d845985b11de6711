#include "distributed/pipelining/window_policy.h"

#include "base/expect.h"

namespace hunch {
namespace {

// The fractional parts of multiples of the golden ratio, which spread evenly.
double draw(uint64_t counter) { return static_cast<double>((counter * 0x9E3779B97F4A7C15) >> 11) * 0x1p-53; }

}  // namespace

void validate(const WindowPolicy& policy) {
  expect_within("the accept threshold", policy.threshold, 0.0, 1.0);
  expect_within("the split probability", policy.split_probability, 0.0, 1.0);
  expect_within("the window", policy.width, 1, WindowPolicy::kMaxWidth);
  expect_within("the pipeline depth", policy.depth.value_or(1), 1, WindowPolicy::kMaxDepth);
}

bool meets_threshold(int matched, int candidates, double threshold) {
  return candidates == 0 || threshold <= 0 || matched == candidates ||
         static_cast<double>(matched) / candidates >= threshold;
}

int split(int width, double probability, uint64_t counter) {
  if (width <= 1 || probability <= 0) return width;
  if (probability >= 1) return 1;
  int cut = 1;
  while (cut < width && draw(counter + cut) >= probability) ++cut;
  return cut;
}

Settlement settle(const Comparison& comparison, double threshold) {
  const auto [candidates, matched, is_dependent, available] = comparison;
  if (!meets_threshold(matched, candidates, threshold)) return {false, 0, 1, false};
  const bool is_full = matched == candidates;
  const bool continues = is_full && is_dependent;
  return {is_full, matched, continues ? candidates : available, continues};
}

}  // namespace hunch
