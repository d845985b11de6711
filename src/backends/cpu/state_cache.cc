#include "backends/cpu/state_cache.h"

#include <algorithm>
#include <set>

#include "backends/cpu/work_queue.h"
#include "base/arithmetic.h"
#include "base/bytes.h"

namespace hunch::cpu {

size_t StateLayout::size() const {
  const size_t inputs = round_up(size_t{1} * (shape.taps - 1) * shape.channels, contract::kLanes);
  return size_t{1} * shape.heads * shape.width * shape.columns + inputs;
}

size_t StateLayout::record_size() const {
  return round_up(recorded_inputs() + shape.key_heads * shape.width + shape.heads * (shape.columns + 1),
                  contract::kLanes);
}

float* StateLayout::history(const SequenceState& state, int position) const {
  const int kept = shape.taps - 1;
  return strip(state, shape.heads, 0) + size_t{1} * ((position + kept) % kept) * shape.channels;
}

StateLayout::Record StateLayout::record(const SequenceState& state, int slot) const {
  constexpr int kSlots = SequenceState::kBlockSlots;
  float* input = state.records[slot / kSlots].data<float>() + slot % kSlots * record_stride + record_start;
  float* keys = input + recorded_inputs();
  float* changes = keys + shape.key_heads * shape.width;
  return {input, keys, changes, changes + shape.heads * shape.columns};
}

DeltaUpdate StateLayout::update_of(const Record& record, int head, int index) const {
  return {.keys = shape.width,
          .key = record.keys + shape.key_head_of(head) * shape.width,
          .decay = record.decays[head],
          .change = record.changes + head * shape.columns + index * strip_columns()};
}

StateCache::StateCache(std::span<const StateShape> shapes) {
  size_t size = 0;
  size_t record_size = 0;
  for (const StateShape& shape : shapes) {
    const StateLayout& added = layers_.emplace_back(StateLayout{shape, size, record_size});
    size += added.size();
    record_size += added.record_size();
  }
  for (StateLayout& each : layers_) each.record_stride = record_size;
  state_bytes_ = size * sizeof(float);
  block_bytes_ = SequenceState::kBlockSlots * record_size * sizeof(float);
}

void StateCache::make_writable(SequenceState& state) {
  if (state.committed.use_count() == 1) return;
  auto* own = new Buffer(state_bytes_);
  if (state.committed) std::copy_n(state.committed->data(), state_bytes_, own->data());
  ++states_in_use_;
  ++fresh_buffers_;
  state.committed = {own, [this](Buffer* unused) {
                       --states_in_use_;
                       delete unused;
                     }};
}

const SequenceState& StateCache::prepare(const Placement& row) {
  SequenceState& state = sequences_[row.sequence];
  if (row.is_committed() || !state.committed) make_writable(state);
  while (!row.is_committed() && state.records.size() <= row.path.back() / SequenceState::kBlockSlots) {
    state.records.emplace_back(block_bytes_);
    ++fresh_buffers_;
  }
  return state;
}

void StateCache::promote(SequenceId sequence, std::span<const int> slots, int position, const Kernels& kernels,
                         ThreadPool& pool) {
  SequenceState& state = sequences_[sequence];
  make_writable(state);
  constexpr int kShares = 8;  // of a layer's heads
  WorkQueue queue;
  queue.reset(static_cast<int>(layers_.size()) * kShares, pool.size());
  pool.run([&](int thread) {
    while (const auto item = queue.take(thread)) {
      const StateLayout& layout = layers_[*item / kShares];
      const int share = *item % kShares;
      const int strips = layout.shape.heads * layout.strips_a_head();
      for (int at = strips * share / kShares; at < strips * (share + 1) / kShares; ++at) {
        const int head = at / layout.strips_a_head(), index = at % layout.strips_a_head();
        for (const int slot : slots) {
          DeltaUpdate update = layout.update_of(layout.record(state, slot), head, index);
          update.from = update.to = layout.strip(state, head, index);
          layout.replay(kernels, update);
        }
      }
      const int count = static_cast<int>(slots.size());
      for (int i = std::max(count - layout.shape.taps + 1, 0); share == 0 && i < count; ++i)
        std::copy_n(layout.record(state, slots[i]).input, layout.shape.channels, layout.history(state, position + i));
    }
  });
}

void StateCache::assign(SequenceId from, SequenceId to, int length) {
  std::shared_ptr<Buffer> kept = length > 0 ? sequences_[from].committed : nullptr;
  sequences_[to] = {std::move(kept), {}};
}

void StateCache::save(SequenceId sequence, std::string& bytes) const {
  bytes.append(sequences_.at(sequence).committed->data<char>(), state_bytes_);
}

void StateCache::restore(SequenceId sequence, std::string_view& bytes) {
  SequenceState& state = sequences_[sequence];
  make_writable(state);
  std::ranges::copy(take_bytes(bytes, state_bytes_), state.committed->data<char>());
}

size_t StateCache::bytes(Selection selection) const {
  size_t blocks = 0;
  if (!selection) {
    for (const auto& [id, state] : sequences_) blocks += state.records.size();
    return states_in_use_ * state_bytes_ + blocks * block_bytes_;
  }
  std::set<const Buffer*> held;
  for (const SequenceId id : *selection) {
    const auto state = sequences_.find(id);
    if (state == sequences_.end() || !state->second.committed) continue;
    held.insert(state->second.committed.get());
    blocks += state->second.records.size();
  }
  return held.size() * state_bytes_ + blocks * block_bytes_;
}

}  // namespace hunch::cpu
