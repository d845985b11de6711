#pragma once

#include <algorithm>
#include <cstddef>

#include "graph/language_model.h"

// These limits are part of the protocol. Both ends derive the sizes from `width`: the floats that one node carries, its
// tapped rows included.
namespace hunch::ring {

inline constexpr int kMaxMachines = 64;
inline constexpr int kMaxPassRows = 512;
inline constexpr int kMaxEdits = 4096;  // in one pass
inline constexpr size_t kMaxHeaderBytes = 512 << 10;
inline constexpr size_t kMaxControlBytes = 64 << 10;
inline constexpr size_t kMaxQuotedBytes = 500;  // of a peer's text, in an error message

constexpr size_t max_message_bytes(int width) {
  constexpr size_t kFraming = 64;
  return sizeof(float) * kMaxPassRows * width + kMaxHeaderBytes + kFraming;
}

// The limit for the transport, which is set up before the taps are known, and so allows for the most.
constexpr size_t max_transported_bytes(int model_width) { return max_message_bytes((1 + kMaxTaps) * model_width); }

// Flow control: the coordinator keeps the bytes of the passes in flight within this credit, and each answer returns its
// pass's share. That bounds every queue of the ring, with no messages of its own.
constexpr size_t credit_bytes(int width, int machines) { return max_message_bytes(width) * std::max(machines, 4); }

}  // namespace hunch::ring
