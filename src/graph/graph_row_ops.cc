// The shapes of the ops of row_ops.h.

#include <algorithm>
#include <cassert>

#include "base/overloaded.h"
#include "graph/graph.h"
#include "graph/shape_checks.h"

namespace hunch {
namespace {

int count_streams(int row_width, int width) {
  expect_width("a row of streams", row_width, row_width / width * width);
  return row_width / width;
}

void check_ngram_table(const row::NgramEmbed& embed) {
  const size_t heads = embed.first_rows.size(), orders = embed.multipliers.size() - 1;
  const int64_t rows = embed.table.rows();
  bool fits = embed.multipliers.size() >= 2 && heads > 0 && heads % orders == 0 && embed.row_counts.size() == heads &&
              embed.table.shape.size() == 2 && rows <= INT32_MAX / 2 && embed.table.width() * heads <= kMaxExtent;
  for (size_t head = 0; fits && head < heads; ++head) {
    const int64_t first = embed.first_rows[head], count = embed.row_counts[head];
    fits = first >= 0 && count > 0 && count <= rows - first;
  }
  if (!fits) fail(ErrorKind::bad_file, "tensor {} does not fit the model's n-gram heads", embed.table.name);
}

}  // namespace

Value Graph::row_wise(row::Op kind, std::vector<Value> operands) {
  const ValueShape x = operands.empty() ? ValueShape{0} : shape(operands[0]);
  assert(std::ranges::all_of(operands, [&](Value each) { return shape(each).selected == x.selected; }));
  int64_t taps = 1;
  const Overloaded result_width{
      [](const row::TokenId&) { return 1; },
      [](const row::Position&) { return 1; },
      [&](const row::Lookup& lookup) {
        use_matrix(lookup.table, lookup.table.width(), 1.0 / static_cast<double>(lookup.table.rows()));
        return x.width * static_cast<int>(lookup.table.width());
      },
      [&](const row::Clamp&) { return x.width; },
      [&](const row::Standardize& standardize) {
        use_shape(standardize.means, x.width, 1);
        use_shape(standardize.factors, x.width, 1);
        return x.width;
      },
      [&](const row::MeanOfStreams& mean) { return x.width / count_streams(x.width, mean.width); },
      [&](const row::MixStreams& mix) {
        int streams = 0;
        for (const Value each : std::span(operands).subspan(1)) streams += count_streams(shape(each).width, mix.width);
        return count_streams(x.width, streams) * mix.width;
      },
      [&](const row::MatchStreams& match) {
        expect_width("a match of streams", shape(operands[1]).width, x.width);
        return count_streams(x.width, match.width);
      },
      [&](const row::StreamWeights& weights) {
        const bool only_gathers = x.width == weights.streams;
        if (!only_gathers) expect_width("a hyper-connection", x.width, (2 + weights.streams) * weights.streams);
        use_shape(weights.scales, only_gathers ? 1 : 3, 1);
        use_shape(weights.biases, x.width, 1);
        return x.width;
      },
      [&](const row::Convolve& convolve) {
        use_shape(convolve.kernel, static_cast<int>(std::min(convolve.kernel.width(), kMaxExtent)), x.width);
        use_shape(convolve.biases, x.width, 1);
        taps = (convolve.kernel.width() - 1) * convolve.dilation + 1;
        return x.width;
      },
      [&](const row::Pool& pool) {
        const bool overlaps = pool.biases && x.width == 4 * pool.width;
        if (!overlaps) expect_width("pooling", x.width, pool.biases ? 2 * pool.width : pool.width);
        use_shape(pool.biases, x.width / 2, pool.block);
        taps = int64_t{overlaps ? 2 : 1} * pool.block;
        return pool.width;
      },
      [&](const row::NgramEmbed& embed) {
        check_ngram_table(embed);
        const auto heads = std::ssize(embed.first_rows);
        note(embed.table, static_cast<double>(heads) / static_cast<double>(embed.table.rows()));
        taps = std::ssize(embed.multipliers);
        return static_cast<int>(heads * embed.table.width());
      }};
  const int width = std::visit(result_width, kind);
  if (taps > row::kMaxLookBack)
    fail(ErrorKind::unsupported, "a layer reads {} positions back, and the limit is {}", taps, row::kMaxLookBack);

  op::RowWise op{std::move(kind)};
  if (taps > 1) {
    assert(!x.selected);
    op.state = add_state({.taps = static_cast<int>(taps), .channels = x.width});
  }
  return record({std::move(op), std::move(operands)}, {width, x.selected});
}

}  // namespace hunch
