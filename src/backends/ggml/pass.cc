#include <algorithm>
#include <numeric>

#include "backends/block_convolution.h"
#include "backends/ggml/feed_names.h"
#include "backends/ggml/lowering.h"
#include "backends/scalar_math.h"
#include "base/overloaded.h"

namespace hunch::ggml {
namespace {

// Padding repeats the last row, which chooses no further experts.
std::vector<int> padded(std::vector<int> rows) {
  if (!rows.empty()) rows.resize(padded_rows(static_cast<int>(rows.size())), rows.back());
  return rows;
}

class PassFeeds {
 public:
  PassFeeds(const Graph& graph, Storage& storage, std::span<const Placement> rows)
      : graph_(graph), storage_(storage), rows_(rows) {
    for (int row = 0; row < rows.size(); ++row) {
      all_.push_back(row);
      if (rows[row].wants_output) selected_.push_back(row);
    }
    all_ = padded(std::move(all_));
    merged_ = all_;
    for (size_t index = 0; index < selected_.size(); ++index)
      merged_[selected_[index]] = static_cast<int>(all_.size() + index);
    selected_ = padded(std::move(selected_));
  }

  Feeds make(Values input) {
    if (!selected_.empty()) feeds_.add(feed::kSelected, selected_);
    if (input.shortlist > 0) feeds_.add(feed::kShortlist, std::vector<int32_t>(input.shortlist));
    if (!graph_.caches().empty() || !graph_.states().empty()) add_cache_rows();
    for (const Op& op : graph_.ops()) {
      const bool selected = !op.operands.empty() && graph_.shape(op.operands[0]).selected;
      if (selected && selected_.empty()) continue;
      std::visit(Overloaded{[&](const op::Input& named) { add_rows(op.result, input.blocks.at(named.name).data); },
                            [&](const op::Embed& embed) { add_rows(op.result, look_up(embed, input)); },
                            [&](const op::Rotate& rotate) {
                              add_positions(graph_.ropes()[rotate.rope], selected);
                              add_axes(rotate.rope, selected);
                            },
                            [&](const op::Attention& attention) { add_sight(attention, selected); },
                            [&](const op::PickedLinear&) {
                              feeds_.add(feed::kTokens, padded(input.tokens), {1, std::ssize(all_)});
                            },
                            [&](const op::BlockConvolution& convolution) { add_earlier_rows(convolution); },
                            [&](const op::MergeRows&) { feeds_.add(feed::kMerged, merged_); }, [](const auto&) {}},
                 op.kind);
    }
    return std::move(feeds_);
  }

 private:
  const std::vector<int>& asking(bool selected) const { return selected ? selected_ : all_; }

  void add_cache_rows() {
    for (KeyCache* cache : {&storage_.full, &storage_.sliding}) {
      if (cache == &storage_.sliding && cache->is_empty()) continue;
      std::vector<int64_t> own = cache->prepare(rows_);
      own.resize(all_.size(), RowPool::kBlank);
      feeds_.add(feed::cache_rows(cache == &storage_.sliding), std::move(own));
    }
    storage_.states.prepare(rows_, static_cast<int>(all_.size()), feeds_);
  }

  std::vector<float> look_up(const op::Embed& embed, const Values& input) const {
    const gguf::Tensor& table = embed.table;
    storage_.weights.get(table, Role::table);
    std::vector<float> data(input.tokens.size() * table.width());
    for (int row = 0; row < input.tokens.size(); ++row) {
      const std::span out = std::span(data).subspan(row * table.width(), table.width());
      storage_.weights.look_up(table, input.tokens[row], out);
      for (float& value : out) value *= embed.scale;
      if (const std::vector<float>* given = given_row(embed, input, row)) std::ranges::copy(*given, out.begin());
    }
    return data;
  }

  void add_rows(Value value, std::vector<float> data) {
    const size_t width = graph_.shape(value).width;
    data.resize(all_.size() * width);
    for (size_t at = rows_.size() * width; at < data.size(); ++at) data[at] = data[at - width];
    feeds_.add(feed::rows_of(value), std::move(data), {static_cast<int64_t>(width), std::ssize(all_)});
  }

  void add_positions(const Rope& rope, bool selected) {
    const bool has_one_list = rope.long_frequencies.empty();
    for (const bool is_long : {false, true}) {
      const std::string name = feed::positions(rope, is_long, selected);
      if (feeds_.has(name) || (is_long && has_one_list)) return;
      std::vector<int32_t> positions;
      for (const int row : asking(selected)) {
        const Placement& place = rows_[row];
        positions.push_back(
            has_one_list || place.is_long == is_long ? place.position() + place.offsets.time + rope.shift : 0);
      }
      feeds_.add(name, std::move(positions));
    }
  }

  void add_axes(int index, bool selected) {
    constexpr float kNoTurn = 1e30f;
    const Rope& rope = graph_.ropes()[index];
    if (rope.axes.empty()) return;
    for (const Axis axis : {Axis::row, Axis::column}) {
      std::vector<int32_t> distances;
      for (const int row : asking(selected)) {
        const Offsets& offsets = rows_[row].offsets;
        distances.push_back((axis == Axis::row ? offsets.row : offsets.column) - offsets.time);
      }
      if (std::ranges::count(distances, 0) == std::ssize(distances)) continue;
      std::vector<float> divisors(rope.axes.size(), kNoTurn);
      for (size_t i = 0; i < divisors.size(); ++i) {
        if (rope.axes[i] == axis) divisors[i] = static_cast<float>(1 / std::max(rope.frequencies[i], 1e-30));
      }
      feeds_.add(feed::beyond_time(axis, selected), std::move(distances));
      feeds_.add(feed::axis_divisors(index, axis), std::move(divisors));
    }
  }

  void add_earlier_rows(const op::BlockConvolution& convolution) {
    for (int tap = 1; tap < convolution.base.rows(); ++tap) {
      if (feeds_.has(feed::earlier(tap))) continue;
      std::vector<int32_t> earlier;
      std::vector<float> factors;
      for (const int row : selected_) {
        const bool has_one = taps_within_block(rows_, row, tap + 1) > tap;
        earlier.push_back(has_one ? merged_[row - tap] - static_cast<int>(all_.size()) : 0);
        factors.push_back(has_one ? 1 : 0);
      }
      feeds_.add(feed::earlier(tap), std::move(earlier));
      feeds_.add(feed::has_earlier(tap), std::move(factors), {1, std::ssize(selected_)});
    }
  }

  void add_sight(const op::Attention& attention, bool selected) {
    const CacheShape& shape = graph_.caches()[attention.cache.id];
    if (const std::string name = feed::mask(shape, attention.reach, selected); !feeds_.has(name))
      storage_.keys_for(shape).add_mask(feeds_, name, rows_, asking(selected), attention.reach);
    const Scoring& scoring = attention.scoring;
    if (scoring.growth == 0 || feeds_.has(feed::growth(scoring, selected))) return;
    std::vector<float> factors;
    for (const int row : asking(selected))
      factors.push_back(scalar::query_scale({1, scoring.growth, scoring.growth_period}, 1, rows_[row].position()));
    feeds_.add(feed::growth(scoring, selected), std::move(factors), {1, 1, std::ssize(asking(selected))});
  }

  const Graph& graph_;
  Storage& storage_;
  std::span<const Placement> rows_;
  std::vector<int> all_;
  std::vector<int> selected_;
  std::vector<int> merged_;
  Feeds feeds_;
};

}  // namespace

Feeds prepare_pass(const Graph& graph, Storage& storage, std::span<const Placement> rows, Values input) {
  return PassFeeds(graph, storage, rows).make(std::move(input));
}

}  // namespace hunch::ggml
