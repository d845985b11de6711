#include "backends/reference/reference_backend.h"

#include <algorithm>
#include <tuple>

#include "backends/block_convolution.h"
#include "backends/local_stage.h"
#include "backends/reference/reference_ops.h"
#include "backends/scalar_math.h"
#include "base/overloaded.h"

namespace hunch {
namespace {

using reference::CacheEntry;
using reference::Row;

class ReferenceStage final : public LocalStage {
 public:
  ReferenceStage(const Graph& graph, CacheTypes cache_types) : LocalStage(graph), cache_types_(cache_types) {}

  CacheUse cache_use(Selection selection) const override {
    CacheUse use;
    for (const CacheShape& shape : graph().caches())
      use.page_bytes += sizeof(float) * 2 * shape.heads * shape.head_width;
    for (const auto& [id, sequence] : sequences_) {
      if (selects(selection, id)) use.bytes += (sequence.committed.size() + sequence.slots.size()) * use.page_bytes;
    }
    return use;
  }

 private:
  struct Position {
    std::map<int, CacheEntry> entries;          // by cache
    std::map<int, reference::Memory> memories;  // by state
  };
  struct Sequence {
    std::map<int, Position> committed;
    std::map<int, Position> slots;
  };

  bool rewinds() const override { return true; }  // it keeps every position whole

  Values run(std::span<const Placement> rows, Values input) override {
    Values output;
    for (const Op& op : graph().ops()) {
      if (const auto* named = std::get_if<op::Output>(&op.kind))
        output.blocks[named->name].width = graph().shape(op.operands[0]).width;
    }
    std::vector values(rows.size(), std::vector<Row>(graph().shapes().size()));
    for (const Op& op : graph().ops()) {
      for (int row = 0; row < rows.size(); ++row) {
        if (!op.operands.empty() && graph().shape(op.operands[0]).selected && !rows[row].wants_output) continue;
        Row result = evaluate(op, values, rows, row, input, output);
        if (op.result.id >= 0) values[row][op.result.id] = std::move(result);
      }
    }
    return output;
  }

  void skip(std::span<const Placement> rows) override {
    for (const Placement& place : rows) {
      own_position(place) = {};
      for (int cache = 0; cache < graph().caches().size(); ++cache) {
        const int width = graph().caches()[cache].head_width;
        const Row zeros(graph().caches()[cache].heads * width);
        own_position(place).entries[cache] = {reference::cached(zeros, width, cache_types_.keys),
                                              reference::cached(zeros, width, cache_types_.values)};
      }
    }
  }

  Position& own_position(const Placement& place) {
    Sequence& sequence = sequences_[place.sequence];
    return place.is_committed() ? sequence.committed[place.position()] : sequence.slots[place.path.back()];
  }

  Row evaluate(const Op& op, std::span<const std::vector<Row>> by_row, std::span<const Placement> rows, int row,
               const Values& input, Values& output) {
    const std::vector<Row>& values = by_row[row];
    const Placement& place = rows[row];
    Row x = op.operands.empty() ? Row() : values[op.operands[0].id];
    const Overloaded apply{
        [&](const op::Input& named) {
          const auto given = input.blocks.at(named.name).row(row);
          x.assign(given.begin(), given.end());
        },
        [&](const op::Output& named) {
          std::vector<float>& data = output.blocks[named.name].data;
          data.insert(data.end(), x.begin(), x.end());
        },
        [&](const op::Embed& embed) { x = matrix(embed.table).row(input.tokens[row]); },
        [&](const op::RmsNorm& norm) { x = reference::rms_norm(x, norm.read_gain(), norm.epsilon); },
        [&](const op::Linear& linear) {
          x = project(x, linear);
          x.resize(graph().shape(op.result).width);
        },
        [&](const op::Rotate& rotate) {
          const Rope& rope = graph().ropes()[rotate.rope];
          Row turns;
          scalar::append_turns(rope, place.position(), place.is_long, turns);
          for (size_t head = 0; head < x.size(); head += rope.head_width) scalar::rotate(&x[head], rope, turns);
        },
        [&](const op::KvWrite& write) {
          const int width = graph().caches()[write.cache.id].head_width;
          own_position(place).entries[write.cache.id] = {
              reference::cached(x, width, cache_types_.keys),
              reference::cached(values[op.operands[1].id], width, cache_types_.values)};
        },
        [&](const op::Attention& attention) {
          x = attend(attention, sight_of(rows, row, attention.reach), place.position(), x);
        },
        [&](const op::DeltaNet& net) {
          reference::Memory memory = memory_before(place, net.state);
          x = reference::delta_net(net, x, values[op.operands[1].id], values[op.operands[2].id], memory);
          own_position(place).memories[net.state] = std::move(memory);
        },
        [&](const op::GatedFfn& ffn) {
          x = project(reference::gated(ffn.activation, project(x, {ffn.gate}), project(x, {ffn.up})), {ffn.down});
        },
        [&](const op::Experts& experts) { x = mix(experts, x, values[op.operands[1].id]); },
        [&](const op::Gate& gate) { x = reference::gated(gate.activation, x, values[op.operands[1].id]); },
        [&](const op::SoftCap& cap) { x = reference::soft_cap(x, cap.limit); },
        [&](const op::Columns& columns) {
          Row picked(graph().shape(op.result).width);
          for (int i = 0; i < picked.size(); ++i)
            picked[i] = x[columns.first + i / columns.width * columns.period + i % columns.width];
          x = std::move(picked);
        },
        [&](const op::Add&) {
          for (size_t i = 0; i < x.size(); ++i) x[i] += values[op.operands[1].id][i];
        },
        [&](const op::Scale& scale) {
          for (float& value : x) value *= scale.factor;
        },
        [&](const op::PickedLinear& picked) {
          const int64_t outputs = picked.stack.shape[1];
          x = project(x, {picked.stack.slice(input.tokens[row] * outputs, outputs)});
        },
        [&](const op::BlockConvolution& convolution) {
          convolve_block(
              convolution.base.read_floats(), convolution.group, values[op.operands[1].id].data(),
              taps_within_block(rows, row, static_cast<int>(convolution.base.rows())),
              [&](int tap) { return by_row[row - tap][op.operands[0].id].data(); }, x);
        },
        [](const op::SelectRows&) {},
        [&](const op::MergeRows&) { x = values[op.operands[place.wants_output ? 1 : 0].id]; },
        [&](const op::Concat&) {
          for (const Value part : std::span(op.operands).subspan(1))
            x.insert(x.end(), values[part.id].begin(), values[part.id].end());
        }};
    std::visit(apply, op.kind);
    return x;
  }

  Row project(const Row& x, const Projection& projection) {
    Row y = reference::linear(x, matrix(projection.weight));
    const Row bias = projection.read_bias();
    for (size_t i = 0; i < bias.size(); ++i) y[i] += bias[i];
    return y;
  }

  Row mix(const op::Experts& experts, const Row& x, const Row& scores) {
    std::vector<scalar::Route> routes(experts.used);
    scalar::route(scores, routes);
    const auto gates = experts.gate.split(), ups = experts.up.split(), downs = experts.down.split();
    Row sum(x.size());
    for (const auto& [expert, weight] : routes) {
      const Row hidden = reference::gated(experts.activation, project(x, gates[expert]), project(x, ups[expert]));
      const Row y = project(hidden, downs[expert]);
      for (size_t i = 0; i < sum.size(); ++i) sum[i] += weight * y[i];
    }
    return sum;
  }

  reference::Memory memory_before(const Placement& place, int state) {
    if (place.position() == 0) return {};
    Sequence& sequence = sequences_[place.sequence];
    const size_t depth = place.path.size();
    return (depth > 1 ? sequence.slots[place.path[depth - 2]] : sequence.committed[place.position() - 1])
        .memories[state];
  }

  Row attend(const op::Attention& attention, const Sight& sight, int own, const Row& queries) const {
    const Placement& place = *sight.last;
    const Sequence& sequence = sequences_.at(place.sequence);
    const int cache = attention.cache.id;
    std::vector<const CacheEntry*> entries;
    entries.reserve(place.position() + 1);
    for (int position = 0; position < place.prefix; ++position)
      entries.push_back(&sequence.committed.at(position).entries.at(cache));
    for (const int slot : place.path) entries.push_back(&sequence.slots.at(slot).entries.at(cache));

    const CacheShape& shape = graph().caches()[cache];
    const float scale = scalar::query_scale(attention.scoring, shape.head_width, own);
    const Row sinks = attention.scoring.sinks ? attention.scoring.sinks->read_floats() : Row();
    Row result;
    for (int head = 0; head < attention.heads; ++head) {
      const int key_head = head / (attention.heads / shape.heads);
      const Row attended = reference::attend(std::span(queries).subspan(head * shape.head_width, shape.head_width),
                                             scale, entries, key_head * shape.head_width, sight.first,
                                             sinks.empty() ? std::nullopt : std::optional(sinks[head]));
      result.insert(result.end(), attended.begin(), attended.end());
    }
    return result;
  }

  const reference::Matrix& matrix(const gguf::Tensor& tensor) {
    const auto [entry, is_new] = matrices_.try_emplace({tensor.file.get(), tensor.offset, tensor.rows()});
    if (is_new) entry->second = {tensor, tensor.read_bytes()};
    return entry->second;
  }

  void promote(SequenceId sequence, std::span<const int> slots, int position) override {
    Sequence& state = sequences_[sequence];
    for (const int slot : slots) state.committed[position++] = state.slots[slot];
  }

  void assign(SequenceId from, SequenceId to, int length) override {
    const auto& source = sequences_[from].committed;
    sequences_[to] = {{source.begin(), source.lower_bound(length)}, {}};
  }

  void forget(SequenceId sequence) override { sequences_.erase(sequence); }

  CacheTypes cache_types_;
  std::map<std::tuple<const InputFile*, uint64_t, int64_t>, reference::Matrix> matrices_;
  std::map<SequenceId, Sequence> sequences_;
};

}  // namespace

std::unique_ptr<Stage> ReferenceBackend::compile(const Graph& graph) {
  return std::make_unique<ReferenceStage>(graph, cache_types_);
}

}  // namespace hunch
