#pragma once

#include <cstddef>
#include <cstdint>

#include "base/error.h"

// Templates arrive inside model files, so each resource that they use is bounded.
namespace hunch::text::jinja {

inline constexpr size_t kMaxSourceBytes = 1 << 20;   // real templates stay under 30 KB
inline constexpr int kMaxNesting = 64;               // of blocks, of brackets, and of lists and dicts in a value
inline constexpr int kMaxExpressionHeight = 256;     // a + b + c nests without brackets, so it gets more room
inline constexpr size_t kMaxStringBytes = 32 << 20;  // the output too; several million tokens
inline constexpr size_t kMaxItems = 1 << 20;         // of one list
inline constexpr size_t kMaxValueBytes = 128 << 20;  // of a list or dict with its contents, counting repeats
inline constexpr int64_t kMaxRange = 100'000;        // as in Jinja's sandbox
inline constexpr int64_t kMaxSteps = 50'000'000;     // room for a template that is quadratic in 2,000 messages

// Counts the work of one render.
class Budget {
 public:
  explicit Budget(int64_t steps) : limit_(steps) {}

  void spend(int64_t steps) {
    spent_ += steps;
    if (spent_ > limit_) fail(ErrorKind::invalid_argument, "rendering takes more than {} steps", limit_);
  }
  // Reading or copying a cache line takes about as long as evaluating a node.
  void spend_on_bytes(size_t bytes) { spend(1 + static_cast<int64_t>(bytes / 64)); }

 private:
  int64_t limit_;
  int64_t spent_ = 0;
};

}  // namespace hunch::text::jinja
