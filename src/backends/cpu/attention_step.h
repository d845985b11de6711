#pragma once

#include <memory>
#include <optional>

#include "backends/cpu/step.h"

namespace hunch::cpu {

// A value whose heads are rotated as they are read.
struct Heads {
  Value value;
  std::optional<int> rope;

  void read(const Pass& pass, int row, int head, int width, float* out) const;
};

std::unique_ptr<Step> kv_write_step(Heads keys, Value values, Cache cache);

// One kernel for prefill, decoding and trees. Every sum runs over logical positions, never over slots, so a node gets
// the bits that plain decoding would give at its position.
std::unique_ptr<Step> attention_step(Heads queries, const op::Attention& attention, Value result);

}  // namespace hunch::cpu
