#pragma once

#include <algorithm>
#include <cstddef>

#include "graph/language_model.h"

// Part of the protocol: both ends work them out from the width of a row, which is the model's with its taps'.
namespace hunch::ring {

inline constexpr int kMaxMachines = 64;
inline constexpr int kMaxPassRows = 512;
inline constexpr int kMaxEdits = 4096;  // in one pass
inline constexpr size_t kMaxHeaderBytes = 512 << 10;
inline constexpr size_t kMaxControlBytes = 64 << 10;
inline constexpr size_t kMaxQuotedBytes = 500;  // of a peer's text

constexpr size_t max_message_bytes(int width) {
  constexpr size_t kFraming = 64;
  return sizeof(float) * kMaxPassRows * width + kMaxHeaderBytes + kFraming;
}

// For the transport, which is set up before the taps are known.
constexpr size_t max_transported_bytes(int model_width) { return max_message_bytes((1 + kMaxTaps) * model_width); }

// The coordinator keeps the passes in flight within this, and each answer gives its pass's charge back. That bounds
// every queue of the ring, and needs no message of its own.
constexpr size_t credit_bytes(int width, int machines) { return max_message_bytes(width) * std::max(machines, 4); }

}  // namespace hunch::ring
