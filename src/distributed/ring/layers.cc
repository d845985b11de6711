#include "distributed/ring/layers.h"

#include <limits>

#include "base/stopwatch.h"
#include "graph/language_model.h"

namespace hunch::ring {

double time_pass(Stage& stage, int width, int rows, int tap_width) {
  constexpr int kTries = 4;
  constexpr double kEnoughMs = 1000;
  std::vector<Node> nodes;
  nodes.reserve(rows);
  for (NodeId id = 0; id < rows; ++id) nodes.push_back({id, id - 1, true});
  const Segment segment{.sequence = 0, .nodes = nodes, .certain = rows};
  const auto ones = [&](int columns) { return Rows{columns, std::vector<float>(size_t{1} * rows * columns, 1)}; };
  const Values input{.tokens = std::vector<Token>(rows), .blocks = {{kHidden, ones(width)}, {kTaps, ones(tap_width)}}};
  double least = std::numeric_limits<double>::max();
  const Stopwatch all;
  for (int tries = 0; tries < kTries && all.milliseconds() < kEnoughMs; ++tries) {
    const Stopwatch one;
    stage.extend({&segment, 1}, input).get();
    least = std::min(least, one.milliseconds());
    stage.release(segment.sequence);
  }
  return least;
}

}  // namespace hunch::ring
