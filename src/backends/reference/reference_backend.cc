#include "backends/reference/reference_backend.h"

#include <algorithm>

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
      if (!selection || std::ranges::count(*selection, id) > 0)
        use.bytes += (sequence.committed.size() + sequence.slots.size()) * use.page_bytes;
    }
    return use;
  }

 private:
  using Position = std::map<int, CacheEntry>;  // by cache
  struct Sequence {
    std::map<int, Position> committed;
    std::map<int, Position> slots;
  };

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
        Row result = evaluate(op, values[row], rows, row, input, output);
        if (op.result.id >= 0) values[row][op.result.id] = std::move(result);
      }
    }
    return output;
  }

  void skip(std::span<const Placement> rows) override {
    for (const Placement& place : rows) {
      for (int cache = 0; cache < graph().caches().size(); ++cache) {
        const Row zeros(graph().caches()[cache].heads * graph().caches()[cache].head_width);
        own_position(place)[cache] = {zeros, zeros};
      }
    }
  }

  Position& own_position(const Placement& place) {
    Sequence& sequence = sequences_[place.sequence];
    return place.is_committed() ? sequence.committed[place.position()] : sequence.slots[place.path.back()];
  }

  Row evaluate(const Op& op, const std::vector<Row>& values, std::span<const Placement> rows, int row,
               const Values& input, Values& output) {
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
        [&](const op::RmsNorm& norm) { x = reference::rms_norm(x, matrix(norm.gain).row(0), norm.epsilon); },
        [&](const op::Linear& linear) { x = reference::linear(x, matrix(linear.weight)); },
        [&](const op::Rotate& rotate) {
          const Rope& rope = graph().ropes()[rotate.rope];
          Row turns;
          scalar::append_turns(rope, place.position(), turns);
          for (size_t head = 0; head < x.size(); head += rope.head_width) scalar::rotate(&x[head], rope, turns);
        },
        [&](const op::KvWrite& write) {
          const int width = graph().caches()[write.cache.id].head_width;
          own_position(place)[write.cache.id] = {
              reference::cached(x, width, cache_types_.keys),
              reference::cached(values[op.operands[1].id], width, cache_types_.values)};
        },
        [&](const op::Attention& attention) { x = attend(attention, sight_of(rows, row, attention.reach), x); },
        [&](const op::GatedFfn& ffn) {
          const Row hidden =
              reference::silu_gate(reference::linear(x, matrix(ffn.gate)), reference::linear(x, matrix(ffn.up)));
          x = reference::linear(hidden, matrix(ffn.down));
        },
        [&](const op::Add&) {
          for (size_t i = 0; i < x.size(); ++i) x[i] += values[op.operands[1].id][i];
        },
        [&](const op::Scale& scale) {
          for (float& value : x) value *= scale.factor;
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

  Row attend(const op::Attention& attention, const Sight& sight, const Row& queries) const {
    const Placement& place = *sight.last;
    const Sequence& sequence = sequences_.at(place.sequence);
    const int cache = attention.cache.id;
    std::vector<const CacheEntry*> entries;
    entries.reserve(place.position() + 1);
    for (int position = 0; position < place.prefix; ++position)
      entries.push_back(&sequence.committed.at(position).at(cache));
    for (const int slot : place.path) entries.push_back(&sequence.slots.at(slot).at(cache));

    const CacheShape& shape = graph().caches()[cache];
    Row result;
    for (int head = 0; head < attention.heads; ++head) {
      const int key_head = head / (attention.heads / shape.heads);
      const Row attended = reference::attend(std::span(queries).subspan(head * shape.head_width, shape.head_width),
                                             entries, key_head * shape.head_width, sight.first);
      result.insert(result.end(), attended.begin(), attended.end());
    }
    return result;
  }

  const reference::Matrix& matrix(const gguf::Tensor& tensor) {
    const auto [entry, is_new] = matrices_.try_emplace(&tensor);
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
  std::map<const gguf::Tensor*, reference::Matrix> matrices_;
  std::map<SequenceId, Sequence> sequences_;
};

}  // namespace

std::unique_ptr<Stage> ReferenceBackend::compile(const Graph& graph) {
  return std::make_unique<ReferenceStage>(graph, cache_types_);
}

}  // namespace hunch
