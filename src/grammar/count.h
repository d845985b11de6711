#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>

namespace hunch::grammar {

inline constexpr uint32_t kUnbounded = std::numeric_limits<uint32_t>::max();

// How many times something may occur.
struct Count {
  uint32_t min = 0;
  uint32_t max = kUnbounded;

  bool empty() const { return min > max; }
  bool contains(size_t count) const { return count >= min && count <= max; }
  Count operator&(Count other) const { return {std::max(min, other.min), std::min(max, other.max)}; }
  // What is left when `done` have occurred, which must not exceed `max`.
  Count after(uint32_t done) const { return {min - std::min(min, done), max == kUnbounded ? max : max - done}; }
  bool operator==(const Count&) const = default;
};

}  // namespace hunch::grammar
