#pragma once

#include <cstddef>
#include <cstdint>

#include "base/error.h"

// Grammars and schemas are untrusted. docs/limits.md states these limits.
namespace hunch::grammar {

inline constexpr size_t kMaxSourceBytes = 1 << 20;
inline constexpr size_t kMaxPatternBytes = 4096;
inline constexpr int kMaxNesting = 128;
inline constexpr size_t kMaxRuleParts = 200'000;
inline constexpr size_t kMaxNodes = 1'000'000;
inline constexpr size_t kMaxCompileSteps = 8'000'000;

inline constexpr size_t kMaxParseSteps = 1'000'000;  // for one token, or one walk over the vocabulary
inline constexpr size_t kMaxParserBytes = 64 << 20;  // of what a reply's places need
inline constexpr size_t kParserCacheBytes = 16 << 20;
inline constexpr size_t kMaskCacheBytes = 8 << 20;

// The work left for compiling one source. A step stands for some tens of nanoseconds, or a few bytes.
class CompileBudget {
 public:
  void spend(size_t steps) {
    spent_ += steps;
    if (spent_ > kMaxCompileSteps)
      fail(ErrorKind::invalid_argument, "too complex to compile within the limit of {} steps", kMaxCompileSteps);
  }

 private:
  size_t spent_ = 0;
};

}  // namespace hunch::grammar
