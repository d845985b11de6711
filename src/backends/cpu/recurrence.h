#pragma once

#include <algorithm>
#include <array>
#include <memory>

#include "backends/cpu/step.h"
#include "backends/row_functions.h"

// The steps that keep a state, and what they share.
namespace hunch::cpu {

// For both, threads divide the heads, and each takes a segment's nodes through one strip of a state at a time.
std::unique_ptr<Step> delta_net_step(const Op& op);
std::unique_ptr<Step> scan_step(const Op& op);
std::unique_ptr<Step> row_wise_step(const Op& op, scalar::RowFunction function);

// A layer's input at earlier positions, which lies in this pass, in a provisional node's record, or in the state.
struct InputHistory {
  const Pass& pass;
  const StateLayout& layout;
  Value input;

  // For every row, before any is read.
  void record(int row) const {
    if (pass.rows[row].is_committed()) return;
    std::copy_n(pass.row(input, row), layout.shape.channels,
                layout.record(*pass.storage[row].state, pass.rows[row].path.back()).input);
  }

  // At a position on the row's path.
  const float* at(int row, int position) const {
    const Placement& place = pass.rows[row];
    const SequenceState& state = *pass.storage[row].state;
    if (position >= place.prefix) return layout.record(state, place.path[position - place.prefix]).input;
    const StateWalk& own = *(std::ranges::upper_bound(pass.walks, row, {}, &StateWalk::first_row) - 1);
    const int start = pass.rows[own.first_row].position();
    if (own.certain > 0 && position >= start) return pass.row(input, own.first_row + position - start);
    return layout.history(state, position);
  }

  // For every segment, after all reads.
  void commit(const StateWalk& segment) const {
    const int end = segment.first_row + segment.certain;
    for (int row = std::max(segment.first_row, end - layout.shape.taps + 1); row < end; ++row) {
      std::copy_n(pass.row(input, row), layout.shape.channels,
                  layout.history(*pass.storage[row].state, pass.rows[row].position()));
    }
  }
};

// The strips that a thread needs beside the committed one. None unless the pass has provisional nodes.
inline int most_spares(const Pass& pass) {
  int spares = 0;
  for (const StateWalk& each : pass.walks) spares = std::max(spares, each.spares);
  return spares;
}

// Replays the nodes of earlier passes, and leaves the others to step(row, update).
template <class Work>
void walk_strip(const Pass& pass, const StateLayout& layout, const StateWalk& walk, int head, int strip, float* spares,
                Work step) {
  const SequenceState& state = *pass.storage[walk.first_row].state;
  const auto strip_at = [&](int number) {
    return number == StateWalk::kCommitted ? layout.strip(state, head, strip) : spares + number * layout.strip_size();
  };
  std::array<float, kStripColumns> unrecorded{};
  for (const auto& [row, slot, from, to] : walk.visits) {
    DeltaUpdate update = slot == StateWalk::kNone ? DeltaUpdate{.keys = layout.shape.width, .change = unrecorded.data()}
                                                  : layout.update_of(layout.record(state, slot), head, strip);
    update.from = strip_at(from);
    update.to = strip_at(to);
    if (row == StateWalk::kNone) {
      layout.replay(pass.kernels, update);
    } else {
      step(row, update);
    }
  }
}

}  // namespace hunch::cpu
