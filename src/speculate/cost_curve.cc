#include "speculate/cost_curve.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace hunch {
namespace {

// Streaming and arithmetic combine as a norm of this order. Measured curves have about this sharp a knee.
constexpr double kKnee = 6;

// Variances of logarithms: of one measurement, and of the drift from pass to pass in all times together and in each.
constexpr double kTimingVariance = 0.08 * 0.08;
constexpr double kSharedDrift = 0.015 * 0.015;
constexpr double kOwnDrift = 0.008 * 0.008;
constexpr double kInitialVariance = 0.6 * 0.6;

// A prefill pass of this many rows is bound by arithmetic. A tree's rows cost about so much more, since each needs
// logits and there are fewer to share the unpacking of a weight.
constexpr int kArithmeticRows = 32;
constexpr double kRowOverPrefill = 1.15;
constexpr double kPrefillVariance = 0.2 * 0.2;

// Initially, reading so many cached positions costs as much as a row. The variance is large, since models differ widely
// in the size of their KV caches.
constexpr double kPositionsARow = 1500;
constexpr double kPositionVariance = 1;

// Of the logarithm of how independently the rows of a pass choose their experts.
constexpr double kIndependenceVariance = 0.6 * 0.6;

constexpr int kSmallDraft = 3;  // rows beside the roots

constexpr double kDeviationPrior = 3;  // the weight, in passes, of the prior that a row count lies on the smooth curve
constexpr double kDeviationMemory = 0.995;  // so a deviation follows about the last 200 passes
// The smooth curve has a second row nearly free, but with 4-bit weights on AVX2 it costs 2 to 20%. So a plain pass is
// taken to lie below the curve, and that prior weighs as little as one pass.
constexpr double kPlainDeviation = -0.04;

}  // namespace

// Each row after the first counts as a fraction, the independence, of a row that chooses its experts at random.
double CostCurve::log_spread(int rows, double log_independence) const {
  const auto [weight_share, used_share] = mixture_;
  if (weight_share == 0) return 0;
  const double touched = 1 - std::pow(1 - used_share, 1 + std::exp(log_independence) * (rows - 1));
  return std::log1p(weight_share * (touched / used_share - 1));
}

CostCurve::Vector CostCurve::parts(int rows) const {
  const double streaming = logs_[kStreaming] + log_spread(rows, logs_[kIndependence]);
  const double excess = std::exp(kKnee * (logs_[kRow] + std::log(rows) - streaming));
  const double both = std::exp(streaming + std::log1p(excess) / kKnee);
  return {both / (1 + excess), both * excess / (1 + excess), other_positions_ * std::exp(logs_[kPosition])};
}

double CostCurve::log_smooth(int rows) const {
  const Vector times = parts(rows);
  return std::log(std::reduce(times.begin(), times.end()));
}

double CostCurve::milliseconds(int rows) const {
  const Deviation deviation = rows <= kMaxRows ? deviations_[rows] : Deviation{};
  const Deviation prior = rows == 1 ? Deviation{1, kPlainDeviation} : Deviation{kDeviationPrior, 0};
  const double reading = reading_milliseconds_ > 0 ? rows * reading_milliseconds_ / read_rows_ : 0;
  return std::exp(log_smooth(rows) + (deviation.sum + prior.sum) / (deviation.weight + prior.weight)) + reading;
}

// A prompt reads many experts for all of its rows at once, so its time for each row would be far too low a guess.
void CostCurve::start_from_reading(double milliseconds) {
  if (read_rows_ == 0 && milliseconds > 0) observe_reading(1, mixture_.used_share * milliseconds);
}

void CostCurve::observe_reading(int rows, double milliseconds) {
  constexpr double kReadingMemory = 0.95;  // a cache of experts takes some tens of tokens to follow a new text
  read_rows_ = kReadingMemory * read_rows_ + rows;
  reading_milliseconds_ = kReadingMemory * reading_milliseconds_ + milliseconds;
}

double CostCurve::optimistic_milliseconds(int rows) const {
  constexpr double kDiscount = 0.5;
  const double expected = milliseconds(rows);
  if (rows == 1 || rows > kMaxRows) return expected;
  const double last_row = std::max(expected - milliseconds(rows - 1), 0.0);
  return expected - kDiscount * last_row * std::exp(-deviations_[rows].weight / kDeviationPrior);
}

int CostCurve::max_useful_rows() const {
  const double cheap_rows = std::exp(logs_[kStreaming] - logs_[kRow]);
  return static_cast<int>(std::clamp<double>(2 * cheap_rows, kMaxRows, 4 * kMaxRows));
}

int CostCurve::rows_to_allow(int roots) const {
  constexpr int kMaxWait = 48;
  constexpr double kFaded = 0.3;  // one pass's weight after about 240 others
  // A cold engine starts with a plain pass: a tree that is bound by arithmetic would hide what one costs, and look like
  // a gain. A mixture's rows are never free, and it would stop drafting before it had seen how good its drafter is.
  const double first_passes = mixture_.weight_share == 0 ? 0 : 8;
  double passes = 0;
  for (const Deviation& deviation : deviations_) passes += deviation.weight;
  if (roots == 1 && passes >= first_passes && deviations_[1].weight < kFaded) return 1;
  const int small = std::min(roots + kSmallDraft, kMaxRows);
  double seen = 0;
  for (int rows = roots; rows <= small; ++rows) seen += deviations_[rows].weight;
  return large_passes_ >= std::min<double>(6 + 8 * seen, kMaxWait) ? small : max_useful_rows();
}

void CostCurve::reset_covariance(double shared, double streaming, double row) {
  logs_[kPosition] = logs_[kRow] - std::log(kPositionsARow);
  covariance_ = {{{shared + streaming, shared, shared},
                  {shared, shared + row, shared},
                  {shared, shared, shared + kPositionVariance},
                  {0, 0, 0, kIndependenceVariance}}};
}

void CostCurve::scale_to(int rows, double milliseconds) {
  const double shift = std::log(std::max(milliseconds, 1e-6)) - log_smooth(rows);
  for (int i = 0; i < kTimes; ++i) logs_[i] += shift;
  reset_covariance(0, kInitialVariance, kInitialVariance);
  has_scale_ = true;
}

// Small decoding passes cannot tell slow memory from slow arithmetic, and assuming the latter would keep all later
// passes small. Prefill measures the arithmetic. Its first passes also touch fresh memory, so the cheapest one counts.
void CostCurve::start_from_prefill(int rows, double milliseconds) {
  const double row = milliseconds / rows;
  if (rows < kArithmeticRows) {
    if (!has_scale_) scale_to(rows, milliseconds);
  } else if (!has_scale_ || row < prefill_row_.value_or(0)) {
    scale_to(rows, kRowOverPrefill * milliseconds);
    covariance_[kRow][kRow] = kPrefillVariance;
    prefill_row_ = row;
  }
}

// The Kalman filter moves only the times that dominate its present estimate, so by itself it would never find a knee
// beyond these rows.
void CostCurve::attribute_to_streaming(int rows, double milliseconds) {
  const double own = milliseconds - parts(rows)[kPosition];
  if (own > std::exp(logs_[kRow] + std::sqrt(kPrefillVariance)) * rows)
    logs_[kStreaming] = std::max(logs_[kStreaming], std::log(own) - log_spread(rows, logs_[kIndependence]));
}

void CostCurve::start_from(const CostCurve& other, double factor) {
  if (has_scale_ || !other.has_scale_) return;
  for (int i = 0; i < kTimes; ++i) logs_[i] = other.logs_[i] + std::log(factor);
  reset_covariance(0, kInitialVariance, kInitialVariance);
  has_scale_ = true;
}

void CostCurve::widen_uncertainty() {
  for (double& log : logs_) log = std::clamp(log, -20.0, 20.0);
  reset_covariance(0.3 * 0.3, 0.1 * 0.1, 0.1 * 0.1);
  for (Deviation& deviation : deviations_) {
    deviation.weight = std::max(deviation.weight, 0.0);
    deviation.sum = std::clamp(deviation.sum, -deviation.weight, deviation.weight);
  }
}

void CostCurve::observe(int rows, double milliseconds, int roots) {
  const double measured = std::log(std::max(milliseconds, 1e-6));
  if (!has_scale_) scale_to(rows, milliseconds);
  if (std::exchange(prefill_row_, std::nullopt)) attribute_to_streaming(rows, milliseconds);
  large_passes_ = rows <= roots + kSmallDraft ? 0 : large_passes_ + 1;

  const double expected = log_smooth(rows);
  Vector gradient = parts(rows);
  for (double& share : gradient) share /= std::exp(expected);
  constexpr double kNudge = 0.01;  // the step of a numerical derivative
  gradient[kIndependence] = gradient[kStreaming] / kNudge *
                            (log_spread(rows, logs_[kIndependence] + kNudge) - log_spread(rows, logs_[kIndependence]));
  Vector gain{};
  for (int i = 0; i < kParameters; ++i) {
    for (int j = 0; j < kParameters; ++j) {
      covariance_[i][j] += (i < kTimes && j < kTimes ? kSharedDrift : 0) + (i == j ? kOwnDrift : 0);
      gain[i] += covariance_[i][j] * gradient[j];
    }
  }
  const double variance = std::inner_product(gain.begin(), gain.end(), gradient.begin(), kTimingVariance);
  const double limit = 2.5 * std::sqrt(variance);  // so that one stall teaches little
  const double error = std::clamp(measured - expected, -limit, limit);
  for (int i = 0; i < kParameters; ++i) {
    logs_[i] += gain[i] / variance * error;
    for (int j = 0; j < kParameters; ++j) covariance_[i][j] -= gain[i] * gain[j] / variance;
  }
  logs_[kIndependence] = std::clamp(logs_[kIndependence], -3.0, 0.0);

  for (Deviation& deviation : deviations_)
    deviation = {deviation.weight * kDeviationMemory, deviation.sum * kDeviationMemory};
  if (rows > kMaxRows) return;
  deviations_[rows].weight += 1;
  deviations_[rows].sum += error * kTimingVariance / variance;  // what the filter left unexplained
}

}  // namespace hunch
