#pragma once

#include <array>

namespace hunch {

// The time of a pass by its number of rows, learned from the passes that run anyway, so there is no trial at start-up.
//
// A pass takes about the longer of two times: streaming the weights once, and the arithmetic of its rows. A Kalman
// filter tracks the logarithms of both, which follows a growing context or a busy machine. Kernel tiles make the real
// curve a staircase, so each row count also learns its own deviation, which fades until that count is tried again.
class CostCurve {
 public:
  static constexpr int kMaxRows = 64;  // with a deviation of their own; larger passes still teach the two times

  // `roots` of the rows were not guesses.
  void observe(int rows, double milliseconds, int roots = 1);
  // Before the first observation, only the ratios between row counts mean anything.
  double milliseconds(int rows) const;
  // For choosing a size: the last row of a count that is rarely run looks cheaper, so that each count gets tried.
  double hopeful_milliseconds(int rows) const;

  // The most rows that the next pass should have. While all passes are large, nothing shows how much cheaper a small
  // one is, so now and then this asks for one.
  int rows_to_allow(int roots = 1) const;

  // If nothing has been observed yet, assumes the scale of this pass, or a multiple of another curve.
  void start_from(int rows, double milliseconds);
  void start_from(const CostCurve& other, double factor);
  // Lets the next passes move the curve quickly, since it was learned at another context length and load.
  void doubt();

  template <class Visitor>
  void visit_learned(Visitor visit) {
    visit(has_scale_, logs_[0], logs_[1]);
    for (Deviation& deviation : deviations_) visit(deviation.weight, deviation.sum);
  }

 private:
  struct Deviation {
    double weight = 0;
    double sum = 0;
  };

  // The share of a smooth pass that is arithmetic, from 0 to 1.
  double arithmetic_share(int rows) const;
  double log_smooth(int rows) const;

  std::array<double, 2> logs_ = {0, -1.7};  // of the streaming time and the time of a row: about 5 rows are free
  std::array<std::array<double, 2>, 2> covariance_{};
  std::array<Deviation, kMaxRows + 1> deviations_{};
  bool has_scale_ = false;
  int large_passes_ = 0;  // since the last small one
};

}  // namespace hunch
