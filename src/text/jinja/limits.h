#pragma once

#include <cstddef>
#include <cstdint>

// Templates arrive inside model files, so each resource that they use is bounded.
namespace hunch::text::jinja {

inline constexpr size_t kMaxSourceBytes = 1 << 20;     // real templates stay under 30 KB
inline constexpr int kMaxNesting = 64;                 // of blocks and brackets, in a template or in JSON
inline constexpr int kMaxExpressionHeight = 256;       // a + b + c nests without brackets, so it gets more room
inline constexpr int kMaxValueDepth = 128;             // room for JSON arguments inside a JSON message
inline constexpr int kMaxEvaluationDepth = 600;        // statements and expressions in progress, across macro calls
inline constexpr size_t kMaxStringBytes = 32 << 20;    // the output and JSON too; several million tokens
inline constexpr size_t kMaxItems = 1 << 20;           // of one list or dict, and of the values in one JSON text
inline constexpr int64_t kMaxMemoryBytes = 512 << 20;  // held by one render at a time
inline constexpr int64_t kMaxRange = 100'000;          // as in Jinja's sandbox
inline constexpr int64_t kMaxSteps = 100'000'000;      // room for a template that is quadratic in 2,000 messages
inline constexpr int64_t kMaxTrialSteps = 1'000'000;   // of a render that only finds out what a template takes

}  // namespace hunch::text::jinja
