#include "backends/reference/reference_backend.h"

#include <algorithm>
#include <numeric>
#include <tuple>

#include "backends/block_convolution.h"
#include "backends/local_stage.h"
#include "backends/reference/reference_ops.h"
#include "backends/routing.h"
#include "backends/row_functions.h"
#include "backends/scalar_math.h"
#include "backends/sparse_attention.h"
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
      use.page_bytes += sizeof(float) * (shape.has_rows ? 1 : 2) * shape.heads * shape.head_width;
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
    const bool refines = graph().refines() && refined_rows(rows)[row];
    Row x = op.operands.empty() ? Row() : values[op.operands[0].id];
    const auto optional_operand = [&](size_t index) {
      return index < op.operands.size() ? &values[op.operands[index].id] : nullptr;
    };
    const Overloaded apply{
        [&](const op::Input& named) {
          const auto given = input.blocks.at(named.name).row(row);
          x.assign(given.begin(), given.end());
        },
        [&](const op::Output& named) {
          std::vector<float>& data = output.blocks[named.name].data;
          data.insert(data.end(), x.begin(), x.end());
        },
        [&](const op::Embed& embed) {
          x = matrix(embed.table).row(input.tokens[row]);
          for (float& value : x) value *= embed.scale;
          if (const Row* given = given_row(embed, input, row)) x = *given;
        },
        [&](const op::RmsNorm& norm) { x = reference::rms_norm(x, norm.read_gain(), norm.width, norm.epsilon); },
        [&](const op::LayerNorm& norm) {
          x = reference::layer_norm(x, norm.gain.read_floats(), norm.read_bias(), norm.epsilon);
        },
        [&](const op::Linear& linear) {
          x = project(x, linear, refines);
          x.resize(graph().shape(op.result).width);
        },
        [&](const op::GroupedLinear& linear) { x = project_groups(x, linear); },
        [&](const op::Rotate& rotate) {
          const Rope& rope = graph().ropes()[rotate.rope];
          Row turns;
          scalar::append_turns(rope, place.position(), place.offsets, place.is_long, turns);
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
        [&](const op::FullAttention& attention) {
          const RowRange segment = segment_of(rows, row);
          x = attend_fully(attention, op, by_row.subspan(segment.first, segment.size()), x);
        },
        [&](const op::RowWrite& write) {
          own_position(place).entries[write.cache.id] = {{reference::cached_row(x, cache_types_.keys)}};
        },
        [&](const op::RowAttention& attention) { x = attend_rows(attention, place, x, optional_operand(1)); },
        [&](const op::BestBlocks& best) { x = best_blocks(best, place, x, optional_operand(1)); },
        [&](const op::RowWise& kind) {
          x = compute_row(op, kind, values, place, row < input.tokens.size() ? input.tokens[row] : 0);
        },
        [&](const op::Scan& scan) {
          reference::Memory memory = memory_before(place, scan.state);
          x = reference::scan(scan, x, values[op.operands[1].id], memory);
          own_position(place).memories[scan.state] = std::move(memory);
        },
        [&](const op::DeltaNet& net) {
          reference::Memory memory = memory_before(place, net.state);
          x = reference::delta_net(net, x, values[op.operands[1].id], values[op.operands[2].id], memory);
          own_position(place).memories[net.state] = std::move(memory);
        },
        [&](const op::GatedFfn& ffn) {
          x = reference::gated(ffn.activation, project(x, {ffn.gate}, refines), project(x, {ffn.up}, refines));
          x = project(x, {ffn.down}, refines);
        },
        [&](const op::Experts& experts) { x = mix(experts, x, values[op.operands[1].id], optional_operand(2)); },
        [&](const op::Gate& gate) { x = reference::gated(gate.activation, x, values[op.operands[1].id]); },
        [&](const op::Activate& kind) { x = reference::gated(kind.activation, x, Row(x.size(), 1)); },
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
        [&](const op::Concat& concat) {
          x.clear();
          for (int run = 0; run < concat.runs; ++run) {
            for (const Value part : op.operands) {
              const Row own = run_of(values[part.id], run, concat.runs);
              x.insert(x.end(), own.begin(), own.end());
            }
          }
        }};
    std::visit(apply, op.kind);
    return x;
  }

  Row project(const Row& x, const Projection& projection, bool refines = false) {
    Row y = reference::linear(x, matrix(projection.weight));
    if (const gguf::Format& format = gguf::format_of(projection.weight.type); refines && format.coding_id) {
      Row remainder(x.size());
      scalar::remainder_of(x, format.coding(), remainder.data());
      std::ranges::transform(y, reference::linear(remainder, matrix(projection.weight)), y.begin(), std::plus());
    }
    const Row bias = projection.read_bias();
    for (size_t i = 0; i < bias.size(); ++i) y[i] += bias[i];
    return y;
  }

  static Row run_of(const Row& x, int index, int runs) {
    const auto width = std::ssize(x) / runs;
    return {x.begin() + index * width, x.begin() + (index + 1) * width};
  }

  Row project_groups(const Row& x, const op::GroupedLinear& linear) {
    const int64_t outputs = linear.weight.rows() / linear.groups;
    Row y;
    for (int group = 0; group < linear.groups; ++group) {
      const Row own = project(run_of(x, group, linear.groups), {linear.weight.slice(group * outputs, outputs)});
      y.insert(y.end(), own.begin(), own.end());
    }
    return y;
  }

  Row mix(const op::Experts& experts, const Row& x, const Row& scores, const Row* given) {
    std::vector<scalar::Route> routes(experts.used);
    scalar::Router(experts.routing).route(scores, given != nullptr ? given->data() : nullptr, routes);
    const auto gates = experts.gate.split(), ups = experts.up.value_or(experts.gate).split();
    const auto downs = experts.down.split();
    Row sum(x.size());
    for (const auto& [expert, weight] : routes) {
      Row gate = project(x, gates[expert]), up = project(x, ups[expert]);
      if (experts.limit > 0) scalar::limit_gates(gate, up.data(), experts.limit);
      const Row y = project(reference::gated(experts.activation, gate, up), downs[expert]);
      for (size_t i = 0; i < sum.size(); ++i) sum[i] += weight * y[i];
    }
    return sum;
  }

  Row compute_row(const Op& op, const op::RowWise& kind, const std::vector<Row>& values, const Placement& place,
                  Token token) {
    std::vector<const float*> rows;
    if (kind.state) {
      reference::Memory& memory = own_position(place).memories[*kind.state] = memory_before(place, *kind.state);
      memory.remember(values[op.operands[0].id], graph().states()[*kind.state].taps);
      for (const Row& each : memory.inputs) rows.push_back(each.data());
    } else {
      for (const Value each : op.operands) rows.push_back(values[each.id].data());
    }
    const auto open_table = [this](const gguf::Tensor& tensor) -> scalar::TableReader {
      return [table = &matrix(tensor)](int index, float* out) { std::ranges::copy(table->row(index), out); };
    };
    Row y(graph().shape(op.result).width);
    scalar::row_function(graph(), op, open_table)({rows, place.position(), token}, y.data());
    return y;
  }

  const Row& cached_row(const Placement& place, Cache cache, int position) const {
    const Sequence& sequence = sequences_.at(place.sequence);
    const Position& held = position < place.prefix ? sequence.committed.at(position)
                                                   : sequence.slots.at(place.path[position - place.prefix]);
    return held.entries.at(cache.id).keys.numbers;
  }

  // Ordinary attention, as if the attended rows stood at the positions from 0 on.
  Row attend_rows(const op::RowAttention& attention, const Placement& place, const Row& queries,
                  const Row* choice) const {
    const scalar::AttendedRows rows(graph(), attention, place.position(), choice != nullptr ? choice->data() : nullptr,
                                    choice != nullptr ? static_cast<int>(choice->size()) : kMaxLength);
    const int width = static_cast<int>(queries.size()) / attention.heads, values = attention.value_width;
    const float scale = scalar::query_scale(attention.scoring, width, place.position());
    const Row sinks = attention.scoring.sinks ? attention.scoring.sinks->read_floats() : Row();
    Row result;
    for (int key_head = 0, head = 0; key_head < attention.key_heads; ++key_head) {
      std::vector<CacheEntry> held(rows.size());
      std::vector<const CacheEntry*> entries;
      for (int index = 0; index < rows.size(); ++index) {
        const float* row = cached_row(place, rows[index].cache, rows[index].position).data();
        const float *key = row + key_head * width, *value = row + attention.first_value + key_head * values;
        entries.push_back(&(held[index] = {{Row(key, key + width)}, {Row(value, value + values)}}));
        held[index].values.numbers.resize(width);
      }
      for (; head < (key_head + 1) * attention.heads / attention.key_heads; ++head) {
        const Row attended = reference::attend(run_of(queries, head, attention.heads), scale, entries, 0, 0,
                                               sinks.empty() ? std::nullopt : std::optional(sinks[head]));
        result.insert(result.end(), attended.begin(), attended.begin() + values);
      }
    }
    return result;
  }

  Row best_blocks(const op::BestBlocks& best, const Placement& place, const Row& queries, const Row* weights) const {
    const CacheShape& shape = graph().caches()[best.cache.id];
    const Row ones(queries.size() / shape.head_width, 1);
    std::vector<uint64_t> ranks((place.position() + 1) / shape.block);
    for (int block = 0; block < ranks.size(); ++block) {
      const Row& key = cached_row(place, best.cache, (block + 1) * shape.block - 1);
      ranks[block] = scalar::rank_of(reference::block_score(queries, weights != nullptr ? *weights : ones, key), block);
    }
    Row numbers(best.count);
    std::iota(numbers.begin(), numbers.end(), 0.0f);
    if (ranks.size() > numbers.size()) scalar::keep_best_blocks(ranks, numbers);
    return numbers;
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

  static Row attend_fully(const op::FullAttention& attention, const Op& op, std::span<const std::vector<Row>> segment,
                          const Row& queries) {
    std::vector<CacheEntry> held;
    std::vector<const CacheEntry*> entries;
    held.reserve(segment.size());
    entries.reserve(segment.size());
    for (const std::vector<Row>& values : segment)
      entries.push_back(&held.emplace_back(CacheEntry{{values[op.operands[1].id]}, {values[op.operands[2].id]}}));
    const int width = static_cast<int>(queries.size()) / attention.heads;
    const float scale = scalar::query_scale({attention.scale}, width, 0);
    Row result;
    for (int head = 0; head < attention.heads; ++head) {
      const Row attended = reference::attend(run_of(queries, head, attention.heads), scale, entries, head * width);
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
