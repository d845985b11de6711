#include "runtime/trial.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/hash.h"
#include "graph/language_model.h"

namespace hunch {
namespace {

// Layers normalise their input. With a small one, what attention adds to it is most of what the FFN reads.
constexpr double kTrialInputSize = 1.0 / 32;

// The relative error that one product adds. Either side may round its input to bytes, in steps of 1/127 of a block's
// largest value, which is about 3 deviations; and the CPU rounds some pairs by two steps. Halves err far less.
const double kProductError = 3.0 / 127 / std::sqrt(12.0) * std::sqrt(1.0 + 4);
// One row may be so much worse than the mean.
constexpr double kWorstRow = 3;
// Zeros have an error of 1, and unrelated numbers more.
constexpr double kHalfOfWrong = 0.5;

// Evenly distributed, with unit variance.
double trial_noise(uint64_t index) {
  return (static_cast<double>(mix_bits(index + 1) >> 11) * 0x1p-52 - 1) * std::sqrt(3.0);
}

// For the positions from `first` on, and off by the relative `error`.
Values trial_input(const Graph& graph, int first, int rows, double error = 0) {
  Values input{.tokens = std::vector<Token>(rows)};
  for (const Op& op : graph.ops()) {
    const auto* named = std::get_if<op::Input>(&op.kind);
    if (named == nullptr) continue;
    const int width = graph.shape(op.result).width;
    Rows& block = input.blocks[named->name] = {width, std::vector<float>(size_t{1} * rows * width)};
    uint64_t index = uint64_t{1} * first * width;
    for (float& value : block.data) {
      value = static_cast<float>(kTrialInputSize * (trial_noise(2 * index) + error * trial_noise(2 * index + 1)));
      ++index;
    }
  }
  return input;
}

// Extends sequence 0 by a chain, whose ids are its positions.
Rows run_trial_pass(Stage& stage, int first, Values input, bool is_certain) {
  const int rows = static_cast<int>(input.tokens.size());
  std::vector<Node> nodes;
  nodes.reserve(rows);
  for (NodeId id = first; id < first + rows; ++id) nodes.push_back({id, id == first ? kTip : id - 1, true});
  const Segment segment{.sequence = 0, .nodes = nodes, .certain = is_certain ? rows : 0};
  return std::move(stage.extend({&segment, 1}, std::move(input)).get().blocks.at(kHidden));
}

// For a batch, a single row, which reads the batch's KV cache, and a large batch: what the layers add to their input.
// The input itself would pass through a device that computes nothing.
Rows trial_outputs(Stage& stage, const Graph& graph, double error = 0) {
  Rows all;
  for (const auto& [first, rows] : {std::pair(0, kTrialBatch), {kTrialBatch, 1}, {kTrialBatch + 1, kLargeTrialBatch}}) {
    Values input = trial_input(graph, first, rows, error);
    Rows output = run_trial_pass(stage, first, input, true);
    if (const std::vector<float>& entered = input.blocks[kHidden].data; entered.size() == output.data.size())
      std::ranges::transform(output.data, entered, output.data.begin(), std::minus());
    all.width = output.width;
    all.data.insert(all.data.end(), output.data.begin(), output.data.end());
  }
  stage.release(0);
  return all;
}

// Relative to the size of an average row, since a row whose terms nearly cancel keeps their errors.
struct RowErrors {
  double mean;  // a root mean square
  double worst;
};

// Infinite for numbers that are not finite.
RowErrors row_errors(const Rows& rows, const Rows& expected) {
  constexpr double kInfinite = std::numeric_limits<double>::infinity();
  if (rows.width != expected.width || rows.data.size() != expected.data.size()) return {kInfinite, kInfinite};
  double size = 0, all = 0, worst = 0;
  for (int row = 0; row < rows.count(); ++row) {
    double off = 0;
    for (int column = 0; column < rows.width; ++column) {
      const double wanted = expected.row(row)[column];
      const double difference = rows.row(row)[column] - wanted;
      off += difference * difference;
      size += wanted * wanted;
    }
    all += off;
    worst = std::max(worst, off);
  }
  if (!std::isfinite(all)) return {kInfinite, kInfinite};
  if (all == 0) return {0, 0};
  return {std::sqrt(all / size), std::sqrt(worst * rows.count() / size)};
}

// `response` is how far the layer's output moves when its input is rounded once, which is more than the rounding if its
// attention is sharp. The errors of its products, of attention's two, and of all the rest as one, add as a random walk.
// The tolerance stays well below a wrong result, unless one rounding alone moves the layer that far.
double trial_tolerance(const Graph& graph, double response) {
  const auto is_matrix = [](const TensorUse& use) { return use.tensor.rows() > 1 && use.share > 0; };
  const auto sources = std::ranges::count_if(graph.tensors(), is_matrix) + 2 * std::ssize(graph.caches()) + 1;
  const double one = kWorstRow * std::max(kProductError, response);
  return std::max(one, std::min(one * std::sqrt(static_cast<double>(sources)), kHalfOfWrong));
}

// The least of many tries counts: a GPU's clock takes a moment to rise, and other programs only ever add time.
double least_trial_time(Stage& stage, const Graph& graph, int rows, const DeviceTrial::Clock& clock) {
  constexpr int kFewestTries = 2, kMostTries = 50;
  constexpr double kEnoughMs = 150;
  const auto time_pass = [&] {
    Values input = trial_input(graph, 0, rows);
    const double before = clock();
    run_trial_pass(stage, 0, std::move(input), false);
    const double taken = clock() - before;
    stage.drop(0, 0);
    return taken;
  };
  time_pass();  // the first of a shape compiles its shaders
  double least = std::numeric_limits<double>::max();
  const double start = clock();
  for (int tries = 0; tries < kFewestTries || (tries < kMostTries && clock() - start < kEnoughMs); ++tries)
    least = std::min(least, time_pass());
  return least;
}

}  // namespace

DeviceTrial::DeviceTrial(TrialGraphs graphs, Backend& cpu, Clock clock)
    : graphs_(std::move(graphs)), clock_(std::move(clock)) {
  const std::unique_ptr<Stage> timed = cpu.compile(graphs_.timed);  // which holds the weights for the others
  if (clock_) {
    cpu_times_ = {least_trial_time(*timed, graphs_.timed, 1, clock_),
                  least_trial_time(*timed, graphs_.timed, kTrialBatch, clock_)};
  }
  for (const Graph& graph : graphs_.checked) {
    const std::unique_ptr<Stage> stage = cpu.compile(graph);
    Rows rows = trial_outputs(*stage, graph);
    const double response = row_errors(trial_outputs(*stage, graph, kProductError), rows).mean;
    expected_.push_back({std::move(rows), trial_tolerance(graph, response)});
  }
}

Verdict DeviceTrial::judge(const std::function<std::unique_ptr<Backend>()>& open_device) const try {
  const std::unique_ptr<Backend> device = open_device();
  const std::unique_ptr<Stage> timed = device->compile(graphs_.timed);
  // A device that is this slow would take long over the rest.
  constexpr double kHopeless = 4;
  const double one_row = clock_ ? least_trial_time(*timed, graphs_.timed, 1, clock_) : 0;
  if (one_row > kHopeless * cpu_times_[0]) {
    return {false, fmt::format("was slower than the CPU in its trial ({:.2f} ms against {:.2f} for one row)", one_row,
                               cpu_times_[0])};
  }
  double worst = 0;
  for (size_t index = 0; index < expected_.size(); ++index) {
    const auto& [rows, tolerance] = expected_[index];
    if (!std::isfinite(tolerance)) continue;  // the CPU overflows too, which says nothing of the device
    const Graph& graph = graphs_.checked[index];
    const double error = row_errors(trial_outputs(*device->compile(graph), graph), rows).worst;
    if (!std::isfinite(error)) return {false, "gave wrong results in its trial (numbers that are not finite)"};
    if (error > tolerance) {
      return {false, fmt::format("gave wrong results in its trial (off by {:.0f}%, where rounding explains {:.0f}%)",
                                 100 * error, 100 * tolerance)};
    }
    worst = std::max(worst, error);
  }
  if (!clock_) return {true, fmt::format("passed its trial against the CPU (results within {:.1f}%)", 100 * worst)};
  const Times times = {one_row, least_trial_time(*timed, graphs_.timed, kTrialBatch, clock_)};
  const std::string figures = fmt::format("{:.2f} ms against {:.2f} for one row, and {:.2f} against {:.2f} for {}",
                                          times[0], cpu_times_[0], times[1], cpu_times_[1], kTrialBatch);
  // By the geometric mean, since passes of both sizes are common.
  if (times[0] * times[1] > cpu_times_[0] * cpu_times_[1])
    return {false, fmt::format("was slower than the CPU in its trial ({})", figures)};
  return {true, fmt::format("passed its trial against the CPU (results within {:.1f}%; {})", 100 * worst, figures)};
} catch (const std::exception& error) {  // a driver's own exceptions too
  return {false, fmt::format("failed in its trial ({})", error.what())};
}

}  // namespace hunch
