#include "backends/row_functions.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "backends/scalar_math.h"

namespace hunch::scalar {
namespace {

void add_scaled(const float* x, float factor, int width, float* out) {
  for (int i = 0; i < width; ++i) out[i] += factor * x[i];
}

// Divides each row of a square matrix by its sum, or with the steps exchanged, each column.
void normalise_lines(float* matrix, int size, int line_step, int step, float epsilon) {
  for (int line = 0; line < size; ++line, matrix += line_step) {
    float sum = 0;
    for (int i = 0; i < size; ++i) sum += matrix[i * step];
    for (int i = 0; i < size; ++i) matrix[i * step] /= sum + epsilon;
  }
}

void sinkhorn(float* matrix, int size, int iterations, float epsilon) {
  for (int line = 0; line < size; ++line) softmax({matrix + line * size, static_cast<size_t>(size)});
  for (int i = 0; i < size * size; ++i) matrix[i] += epsilon;
  for (int iteration = 0; iteration < iterations; ++iteration) {
    if (iteration > 0) normalise_lines(matrix, size, size, 1, epsilon);
    normalise_lines(matrix, size, 1, size, epsilon);
  }
}

struct RowFunctionMaker {
  std::vector<int> widths;  // of the operands
  int result_width;
  const TableOpener& open_table;

  RowFunction operator()(const row::TokenId& /*kind*/) const {
    return [](const RowInputs& in, float* out) { *out = static_cast<float>(in.token); };
  }

  RowFunction operator()(const row::Position& /*kind*/) const {
    return [](const RowInputs& in, float* out) { *out = static_cast<float>(in.position); };
  }

  RowFunction operator()(const row::Lookup& lookup) const {
    return [table = lookup.table.read_floats(), count = lookup.table.rows(), width = lookup.table.width(),
            numbers = widths[0]](const RowInputs& in, float* out) {
      for (int i = 0; i < numbers; ++i) out = std::copy_n(&table[as_index(in.rows[0][i], count) * width], width, out);
    };
  }

  RowFunction operator()(const row::Standardize& kind) const {
    return [means = kind.means.read_floats(), factors = kind.factors.read_floats()](const RowInputs& in, float* out) {
      for (size_t i = 0; i < means.size(); ++i) out[i] = (in.rows[0][i] - means[i]) * factors[i];
    };
  }

  RowFunction operator()(const row::Clamp& clamp) const {
    return [clamp, width = result_width](const RowInputs& in, float* out) {
      for (int i = 0; i < width; ++i) out[i] = std::clamp(in.rows[0][i], clamp.low, clamp.high);
    };
  }

  RowFunction operator()(const row::MeanOfStreams& mean) const {
    return [width = mean.width, streams = widths[0] / mean.width](const RowInputs& in, float* out) {
      std::fill_n(out, width, 0);
      for (int stream = 0; stream < streams; ++stream)
        add_scaled(in.rows[0] + stream * width, 1 / static_cast<float>(streams), width, out);
    };
  }

  RowFunction operator()(const row::MixStreams& mix) const {
    return [width = mix.width, all = widths, end = result_width](const RowInputs& in, float* out) {
      std::fill_n(out, end, 0);
      const float* weight = in.rows[0];
      for (size_t operand = 1; operand < all.size(); ++operand) {
        for (int from = 0; from < all[operand]; from += width) {
          for (int to = 0; to < end; to += width) add_scaled(in.rows[operand] + from, *weight++, width, out + to);
        }
      }
    };
  }

  RowFunction operator()(const row::MatchStreams& match) const {
    return [width = match.width, streams = result_width](const RowInputs& in, float* out) {
      constexpr float kLeast = 1e-6f;  // as in transformers
      for (int stream = 0; stream < streams; ++stream) {
        float dot = 0;
        for (int i = stream * width; i < (stream + 1) * width; ++i) dot += in.rows[0][i] * in.rows[1][i];
        dot /= std::sqrt(static_cast<float>(width));
        out[stream] = dot == 0 ? 0 : std::copysign(std::sqrt(std::max(std::fabs(dot), kLeast)), dot);
      }
    };
  }

  RowFunction operator()(const row::StreamWeights& weights) const {
    return [weights, scales = weights.scales.read_floats(), biases = weights.biases.read_floats()](const RowInputs& in,
                                                                                                   float* out) {
      const int streams = weights.streams, width = static_cast<int>(biases.size());
      for (int i = 0; i < width; ++i) {
        const int part = std::min(i / streams, 2);
        const float x = in.rows[0][i] * scales[part] + biases[i];
        out[i] = part == 0   ? gated(Activation::sigmoid, x, 1) + weights.epsilon
                 : part == 1 ? gated(Activation::sigmoid, x, 2)
                             : x;
      }
      if (width > streams) sinkhorn(out + 2 * streams, streams, weights.iterations, weights.epsilon);
    };
  }

  RowFunction operator()(const row::Convolve& convolve) const {
    const int width = result_width;
    const std::vector<float> biases = convolve.biases ? convolve.biases->read_floats() : std::vector<float>(width);
    return [width, biases, taps = by_tap(convolve.kernel), step = convolve.dilation](const RowInputs& in, float* out) {
      std::ranges::copy(biases, out);
      const float* weights = taps.data();
      for (size_t at = 0; at < in.rows.size(); at += step, weights += width) {
        const float* x = in.rows[at];
        for (int i = 0; i < width; ++i) out[i] += weights[i] * x[i];
      }
    };
  }

  RowFunction operator()(const row::Pool& pool) const {
    const std::vector<float> biases = pool.biases ? pool.biases->read_floats() : std::vector<float>();
    return [block = pool.block, width = pool.width, half = widths[0] / 2, biases](const RowInputs& in, float* out) {
      std::fill_n(out, width, 0);
      if ((in.position + 1) % block != 0) return;
      if (biases.empty()) {
        for (const float* x : in.rows) add_scaled(x, 1 / static_cast<float>(block), width, out);
        return;
      }
      const int taps = static_cast<int>(in.rows.size()), first = std::max(taps - 1 - in.position, 0);
      std::array<float, row::kMaxLookBack> shares{};
      for (int i = 0; i < width; ++i) {
        const auto column = [&](int tap) { return tap / block * width + i; };
        for (int tap = first; tap < taps; ++tap)
          shares[tap] = in.rows[tap][half + column(tap)] + biases[tap % block * half + column(tap)];
        softmax(std::span(shares).subspan(first, taps - first));
        for (int tap = first; tap < taps; ++tap) out[i] += shares[tap] * in.rows[tap][column(tap)];
      }
    };
  }

  RowFunction operator()(const row::NgramEmbed& embed) const {
    return [embed, read = open_table(embed.table)](const RowInputs& in, float* out) {
      const size_t taps = in.rows.size(), heads = embed.first_rows.size() / (taps - 1);
      uint64_t hash = 0;
      bool is_cut = false;
      for (size_t back = 0, head = 0; back < taps; ++back) {
        const int token = as_index(*in.rows[taps - 1 - back], INT32_MAX);
        is_cut = is_cut || (back > 0 && (back > in.position || token == embed.separator));
        hash ^=
            static_cast<uint64_t>(is_cut ? embed.separator : token) * static_cast<uint64_t>(embed.multipliers[back]);
        for (; head < back * heads; ++head, out += embed.table.width())
          read(static_cast<int>(embed.first_rows[head] + hash % embed.row_counts[head]), out);
      }
    };
  }
};

}  // namespace

RowFunction row_function(const Graph& graph, const Op& op, const TableOpener& open_table) {
  RowFunctionMaker maker{{}, graph.shape(op.result).width, open_table};
  for (const Value operand : op.operands) maker.widths.push_back(graph.shape(operand).width);
  return std::visit(maker, std::get<op::RowWise>(op.kind).kind);
}

}  // namespace hunch::scalar
