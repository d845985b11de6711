#include "speculate/cost_curve.h"

#include <algorithm>
#include <cmath>

namespace hunch {
namespace {

// The two times combine as a norm of this order. Measured curves have about this sharp a knee.
constexpr double kKnee = 6;

// Variances of logarithms: of one measurement, and of the drift from pass to pass in both times together and in each.
constexpr double kNoise = 0.08 * 0.08;
constexpr double kSharedDrift = 0.015 * 0.015;
constexpr double kOwnDrift = 0.004 * 0.004;
constexpr double kFirstDoubt = 0.6 * 0.6;

constexpr int kSmallDraft = 3;  // rows beside the roots

constexpr double kDeviationPrior = 3;  // passes' worth of belief that a row count lies on the smooth curve
constexpr double kDeviationMemory = 0.995;

}  // namespace

double CostCurve::arithmetic_share(int rows) const {
  return 1 / (1 + std::exp(kKnee * (logs_[0] - logs_[1] - std::log(rows))));
}

double CostCurve::log_smooth(int rows) const {
  return logs_[0] + std::log1p(std::exp(kKnee * (logs_[1] + std::log(rows) - logs_[0]))) / kKnee;
}

double CostCurve::milliseconds(int rows) const {
  const Deviation deviation = rows <= kMaxRows ? deviations_[rows] : Deviation{};
  return std::exp(log_smooth(rows) + deviation.sum / (deviation.weight + kDeviationPrior));
}

double CostCurve::hopeful_milliseconds(int rows) const {
  constexpr double kDiscount = 0.5;
  const double expected = milliseconds(rows);
  if (rows == 1 || rows > kMaxRows) return expected;
  const double last_row = std::max(expected - milliseconds(rows - 1), 0.0);
  return expected - kDiscount * last_row * std::exp(-deviations_[rows].weight / kDeviationPrior);
}

int CostCurve::rows_to_allow(int roots) const {
  constexpr int kMaxWait = 48;
  const int small = std::min(roots + kSmallDraft, kMaxRows);
  double seen = 0;
  for (int rows = roots; rows <= small; ++rows) seen += deviations_[rows].weight;
  return large_passes_ >= std::min<double>(6 + 8 * seen, kMaxWait) ? small : kMaxRows;
}

void CostCurve::start_from(int rows, double milliseconds) {
  if (has_scale_) return;
  const double shift = std::log(std::max(milliseconds, 1e-6)) - log_smooth(rows);
  for (double& log : logs_) log += shift;
  covariance_ = {{{kFirstDoubt, 0}, {0, kFirstDoubt}}};
  has_scale_ = true;
}

void CostCurve::start_from(const CostCurve& other, double factor) {
  if (has_scale_ || !other.has_scale_) return;
  for (int i = 0; i < 2; ++i) logs_[i] = other.logs_[i] + std::log(factor);
  covariance_ = {{{kFirstDoubt, 0}, {0, kFirstDoubt}}};
  has_scale_ = true;
}

void CostCurve::doubt() {
  constexpr double kShared = 0.3 * 0.3;
  constexpr double kOwn = 0.1 * 0.1;
  covariance_ = {{{kShared + kOwn, kShared}, {kShared, kShared + kOwn}}};
  for (double& log : logs_) log = std::clamp(log, -20.0, 20.0);
  for (Deviation& deviation : deviations_) {
    deviation.weight = std::max(deviation.weight, 0.0);
    deviation.sum = std::clamp(deviation.sum, -deviation.weight, deviation.weight);
  }
}

void CostCurve::observe(int rows, double milliseconds, int roots) {
  const double measured = std::log(std::max(milliseconds, 1e-6));
  start_from(rows, milliseconds);
  large_passes_ = rows <= roots + kSmallDraft ? 0 : large_passes_ + 1;

  const double share = arithmetic_share(rows);
  const std::array<double, 2> gradient = {1 - share, share};
  std::array<double, 2> gain{};
  for (int i = 0; i < 2; ++i) {
    for (int j = 0; j < 2; ++j) {
      covariance_[i][j] += kSharedDrift + (i == j ? kOwnDrift : 0);
      gain[i] += covariance_[i][j] * gradient[j];
    }
  }
  const double variance = gain[0] * gradient[0] + gain[1] * gradient[1] + kNoise;
  const double limit = 2.5 * std::sqrt(variance);  // so that one stall teaches little
  const double error = std::clamp(measured - log_smooth(rows), -limit, limit);
  for (int i = 0; i < 2; ++i) {
    logs_[i] += gain[i] / variance * error;
    for (int j = 0; j < 2; ++j) covariance_[i][j] -= gain[i] * gain[j] / variance;
  }

  for (Deviation& deviation : deviations_)
    deviation = {deviation.weight * kDeviationMemory, deviation.sum * kDeviationMemory};
  if (rows > kMaxRows) return;
  deviations_[rows].weight += 1;
  deviations_[rows].sum += error * kNoise / variance;  // what the filter left unexplained
}

}  // namespace hunch
