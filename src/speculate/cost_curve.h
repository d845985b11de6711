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
// share it add a third, for reading their caches, which their guesses do not pay again. A Kalman filter tracks the
// logarithms of all three, which follows a growing context or a busy machine. Kernel tiles make the real curve a
// staircase, so each row count also learns its own deviation, which fades until that count is tried again.
// For a mixture, the filter also tracks how independently the rows choose their experts.
class CostCurve {
 public:
  static constexpr int kMaxRows = 64;  // with a deviation of their own; larger passes still teach the times

  void set_mixture(Mixture mixture) { mixture_ = mixture; }
  // From now on, passes read this many cached positions beside those of their longest sequence.
  void set_company(int positions) { company_ = positions; }
  // `roots` of the rows were not guesses.
  void observe(int rows, double milliseconds, int roots = 1);
  // Before the first observation, only the ratios between row counts mean anything.
  double milliseconds(int rows) const;
  // For choosing a size: the last row of a count that is rarely run looks cheaper, so that each count gets tried.
  double hopeful_milliseconds(int rows) const;

  // The most rows that are worth considering: kMaxRows, or up to four times that where so many are cheap, as on a GPU.
  int reach() const;
  // The most rows that the next pass should have. While all passes are large, nothing shows how much cheaper a small
  // one is, so now and then this asks for one. The first, and a rare later one, is plain: every gain is measured
  // against that.
  int rows_to_allow(int roots = 1) const;

  // Until a pass has been observed, the curve rests on the prompts' passes, or is a multiple of another curve.
  void start_from_prefill(int rows, double milliseconds);
  void start_from(const CostCurve& other, double factor);
  // Lets the next passes move the curve quickly, since it was learned at another context length and load.
  void doubt();

  template <class Visitor>
  void visit_learned(Visitor visit) {
    visit(has_scale_, logs_[kStreaming], logs_[kRow]);
    for (Deviation& deviation : deviations_) visit(deviation.weight, deviation.sum);
  }

 private:
  enum Belief { kStreaming, kRow, kPosition, kTimes, kIndependence = kTimes, kBeliefs };
  using Vector = std::array<double, kBeliefs>;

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
  // Of the first pass after the prompts: what their arithmetic cannot explain.
  void blame_streaming(int rows, double milliseconds);
  // Takes a first guess at the time of a position, and sets the variances of the other two.
  void reset_beliefs(double shared, double streaming, double row);

  Vector logs_ = {0, -1.7, -9, -0.5};  // about 5 rows are free, and neighbours share many experts
  std::array<Vector, kBeliefs> covariance_{};
  Mixture mixture_;
  int company_ = 0;
  std::array<Deviation, kMaxRows + 1> deviations_{};
  bool has_scale_ = false;
  std::optional<double> prefill_row_;  // the cheapest so far, while the curve rests on it
  int large_passes_ = 0;               // since the last small one
};

}  // namespace hunch
