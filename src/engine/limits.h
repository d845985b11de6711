#pragma once

#include <cstddef>
#include <limits>

#include "distributed/pipelining/window_policy.h"

namespace hunch {

// Prompt tokens in one pass. Enough to make reading the weights a small part of it, and few enough that other replies
// keep flowing and a cancel is felt soon. It divides evenly into the tiles of every instruction set.
inline constexpr int kPrefillRows = 120;
inline constexpr int kMaxRequests = 1024;  // unfinished at one time

// What a scheduler may use. None of it changes a reply but `context`.
struct Limits {
  int context;
  int prefill_rows = kPrefillRows;
  int slots = kMaxRequests;                                 // requests that run at once
  size_t prefix_bytes = 0;                                  // for the caches of finished requests, beside the latest
  size_t cache_bytes = std::numeric_limits<size_t>::max();  // for all caches, the drafters' too
  WindowPolicy windows;
};

}  // namespace hunch
