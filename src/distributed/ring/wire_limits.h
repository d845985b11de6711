#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "graph/language_model.h"

// These limits are part of the protocol. Both ends derive the sizes from `width`: the floats that one node carries, its
// tapped rows included.
namespace hunch::ring {

inline constexpr int kMaxMachines = 64;
inline constexpr int kMaxPassRows = 512;
inline constexpr int kMaxEdits = 4096;  // in one pass
inline constexpr size_t kMaxHeaderBytes = 512 << 10;
inline constexpr size_t kMaxControlBytes = 64 << 10;
inline constexpr size_t kFramingBytes = 64;     // for the numbers and the tags of a message
inline constexpr size_t kMaxQuotedBytes = 500;  // of a peer's text, in an error message

// For stages without a model.
inline constexpr uint32_t kPieceBytes = 4 << 20;       // the most that a broken transfer loses
inline constexpr uint32_t kMaxPieces = 1 << 20;        // of a model
inline constexpr size_t kMaxFirstPieces = 8192;        // whose indices must fit in a control message
inline constexpr size_t kDigestDigits = 64;            // SHA-256
inline constexpr uint32_t kDeliveryBytes = 128 << 10;  // a second at 1 Mbit/s
inline constexpr size_t kMaxOpenRequests = 128;        // whose deliveries fill 1.3 Gbit/s at a round trip of 100 ms
inline constexpr int kMaxReceiverWidth = 1 << 17;      // since such a stage listens before it knows the model's width

constexpr size_t max_message_bytes(int width) {
  return sizeof(float) * kMaxPassRows * width + kMaxHeaderBytes + kFramingBytes;
}

// The limit for the transport, which is set up before the taps are known, and so allows for the most.
constexpr size_t max_transported_bytes(int model_width) { return max_message_bytes((1 + kMaxTaps) * model_width); }

// Flow control: the coordinator keeps the bytes of the passes in flight within this credit, and each answer returns its
// pass's share. That bounds every queue of the ring, with no messages of its own.
constexpr size_t credit_bytes(int width, int machines) { return max_message_bytes(width) * std::max(machines, 4); }

}  // namespace hunch::ring
