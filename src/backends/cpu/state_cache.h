#pragma once

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/thread_pool.h"
#include "backends/local_stage.h"
#include "base/buffer.h"

namespace hunch::cpu {

static_assert(StateShape::kColumns == kStripColumns);

// The recurrent layers of one sequence. A provisional node leaves the state alone, and keeps a record of its update.
struct SequenceState {
  static constexpr int kBlockSlots = 16;

  std::shared_ptr<Buffer> committed;  // which forks share, and copy before they write
  std::vector<Buffer> records;        // by block of slots
};

// Where one layer lies in a sequence's state and in a slot's record.
struct StateLayout {
  struct Record {
    float* input;    // if the layer reads earlier ones
    float* keys;     // [key head][channel]
    float* changes;  // [head][column]
    float* decays;   // [head]
  };

  StateShape shape;
  size_t start;  // in floats, as are the others
  size_t record_start;
  size_t record_stride;

  int strip_columns() const { return shape.is_scan ? contract::kLanes : kStripColumns; }
  int strips_a_head() const { return shape.columns / strip_columns(); }
  size_t strip_size() const { return size_t{1} * shape.width * strip_columns(); }
  int recorded_inputs() const { return shape.taps > 1 ? shape.channels : 0; }
  size_t size() const;
  size_t record_size() const;

  float* strip(const SequenceState& state, int head, int index) const {
    return state.committed->data<float>() + start + (head * strips_a_head() + index) * strip_size();
  }
  // The input at one of the last taps - 1 committed positions. Those before the first are zero.
  float* history(const SequenceState& state, int position) const;
  Record record(const SequenceState& state, int slot) const;
  // What a replay of the slot's node needs, but for `from` and `to`.
  DeltaUpdate update_of(const Record& record, int head, int index) const;
  void replay(const Kernels& kernels, const DeltaUpdate& update) const {
    (shape.is_scan ? kernels.scan_replay : kernels.delta_replay)(update);
  }
};

// The states of a stage's sequences.
class StateCache {
 public:
  explicit StateCache(std::span<const StateShape> shapes);
  StateCache(const StateCache&) = delete;  // its states report to it

  const StateLayout& layer(int index) const { return layers_[index]; }
  bool is_empty() const { return layers_.empty(); }

  // Makes room for the row's update. The result lasts until the sequence is forgotten.
  const SequenceState& prepare(const Placement& row);
  // Replays the slots' updates, with the arithmetic that a certain node would have had.
  void promote(SequenceId sequence, std::span<const int> slots, int position, const Kernels& kernels, ThreadPool& pool);
  void assign(SequenceId from, SequenceId to, int length);
  void forget(SequenceId sequence) { sequences_.erase(sequence); }
  void save(SequenceId sequence, std::string& bytes) const;
  void restore(SequenceId sequence, std::string_view& bytes);
  size_t bytes(Selection selection) const;
  // Of a state with one block of records.
  size_t bytes_a_sequence() const { return state_bytes_ + block_bytes_; }
  size_t fresh_buffers() const { return fresh_buffers_; }

 private:
  void make_writable(SequenceState& state);

  std::vector<StateLayout> layers_;
  size_t state_bytes_ = 0;
  size_t block_bytes_ = 0;
  size_t states_in_use_ = 0;
  size_t fresh_buffers_ = 0;
  std::map<SequenceId, SequenceState> sequences_;
};

}  // namespace hunch::cpu
