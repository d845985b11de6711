#include "models/architecture.h"

#include "base/error.h"

namespace hunch {

int Architecture::tap_width(const Taps& taps, int end) const {
  if (taps == Taps{kAllStreams}) return end == shape().layers ? shape().streams * shape().width : 0;
  const Taps outputs(taps.begin(), taps.end() - (taps_keys(taps) ? 1 : 0));
  expect_taps(outputs, shape().layers);
  int width = shape().width * static_cast<int>(std::ranges::lower_bound(outputs, end) - outputs.begin());
  if (!taps_keys(taps)) return width;
  const std::optional<Backbone> lender = backbone();
  if (!lender) fail(ErrorKind::invalid_argument, "the model lends no keys to a drafter");
  for (const Backbone::Lent& lent : lender->lent) width += lent.layer < end ? 2 * lent.width() : 0;
  return width;
}

}  // namespace hunch
