#pragma once

#include <array>
#include <optional>

namespace hunch {

// A mixture of experts reads more weights for more rows.
struct Mixture {
  double weight_share = 0;  // of the experts, in what one row reads
  double used_share = 1;    // of the experts, that one row uses
};

// The time of a pass by its number of rows, learned from the passes that run anyway, so there is no trial at start-up.
//
// A pass takes about the longer of two times: streaming the weights once, and the arithmetic of its rows. Requests that
// share it add a third, for reading their KV caches, which their drafts do not pay again. A Kalman filter tracks the
// logarithms of all three, and so follows a growing context or a busy machine. Kernel tiles make the real curve a
// staircase, so each row count also learns its own deviation, which fades until that count is tried again. For a
// mixture of experts, the filter also tracks how independently the rows choose their experts.
class CostCurve {
 public:
  static constexpr int kMaxRows = 64;  // with a deviation of their own; larger passes still teach the times

  void set_mixture(Mixture mixture) { mixture_ = mixture; }
  // From now on, passes read this many cached positions beside those of their longest sequence.
  void set_other_positions(int positions) { other_positions_ = positions; }
  // `roots` of the rows were not drafts.
  void observe(int rows, double milliseconds, int roots = 1);
  // The time that a pass lost to reading experts from the disk, which `observe` must not count. It varies too much from
  // pass to pass for the filter. Rows share hardly any rare expert, so each is charged the recent mean.
  void observe_reading(int rows, double milliseconds);
  // Until then: what a prefill pass lost in that way.
  void start_from_reading(double milliseconds);
  // Before the first observation, only the ratios between row counts mean anything.
  double milliseconds(int rows) const;
  // For choosing a tree's size. It discounts the last row of a count that is rarely run, so that each count gets tried.
  double optimistic_milliseconds(int rows) const;

  // The most rows that are worth considering: kMaxRows, or up to four times that where so many are cheap, as on a GPU.
  int max_useful_rows() const;
  // The most rows that the next pass should have. While all passes are large, nothing shows how much cheaper a small
  // one is, so now and then this asks for a small one. A rare one has no drafts at all, since every gain is
  // measured against such a pass.
  int rows_to_allow(int roots = 1) const;

  // Initial values, until a decoding pass has been observed: from the prefill passes, or as a multiple of another
  // curve.
  void start_from_prefill(int rows, double milliseconds);
  void start_from(const CostCurve& other, double factor);
  // For a stored curve, which was learned at another context length and load: lets the next passes move it quickly.
  void widen_uncertainty();

  template <class Visitor>
  void visit_learned(Visitor visit) {
    visit(has_scale_, logs_[kStreaming], logs_[kRow]);
    for (Deviation& deviation : deviations_) visit(deviation.weight, deviation.sum);
  }

 private:
  enum Parameter { kStreaming, kRow, kPosition, kTimes, kIndependence = kTimes, kParameters };
  using Vector = std::array<double, kParameters>;

  struct Deviation {
    double weight = 0;
    double sum = 0;
  };

  // The logarithm of the weights that these rows read, over those of one row.
  double log_spread(int rows, double log_independence) const;
  // What each time contributes to a pass on the smooth curve.
  Vector parts(int rows) const;
  double log_smooth(int rows) const;
  void scale_to(int rows, double milliseconds);
  // For the first pass after prefill: the time that its arithmetic cannot explain is taken to be streaming.
  void attribute_to_streaming(int rows, double milliseconds);
  // Sets the variances of the streaming time and of a row's time, and gives a cached position's time its initial value.
  void reset_covariance(double shared, double streaming, double row);

  Vector logs_ = {0, -1.7, -9, -0.5};  // initially about 5 rows are free, and neighbouring rows share many experts
  std::array<Vector, kParameters> covariance_{};
  Mixture mixture_;
  int other_positions_ = 0;
  double read_rows_ = 0;  // both are fading sums
  double reading_milliseconds_ = 0;
  std::array<Deviation, kMaxRows + 1> deviations_{};
  bool has_scale_ = false;
  std::optional<double> prefill_row_;  // the least time of a prefill row, until a decoding pass is observed
  int large_passes_ = 0;               // since the last small one
};

}  // namespace hunch
