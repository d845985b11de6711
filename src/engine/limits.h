#pragma once

#include <cstddef>
#include <functional>
#include <limits>

#include "distributed/pipelining/window_policy.h"
#include "hunch/request.h"

namespace hunch {

// Prompt tokens in one pass. Enough to make reading the weights a small part of it, and few enough that other replies
// keep flowing and a cancel is felt soon.
inline constexpr int kPrefillRows = 120;

// What a scheduler may use. Only `context` can change a reply.
struct Limits {
  int context;
  int prefill_rows = kPrefillRows;
  int slots = kMaxRequests;                                 // requests that run at once
  size_t prefix_bytes = 0;                                  // for the prefix cache, whose latest entry may exceed it
  size_t cache_bytes = std::numeric_limits<size_t>::max();  // for all KV caches and the drafters' memory
  WindowPolicy windows;
  // Hears how much of `cache_bytes` will stay unused until its next call, for a cache of experts. May be empty.
  std::function<void(size_t bytes)> lend;
};

}  // namespace hunch
