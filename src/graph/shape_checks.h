#pragma once

#include <cstdint>
#include <string_view>

#include "base/error.h"

// For Graph's own files.
namespace hunch {

// Several times the largest vocabulary, and safe to multiply by a few hundred.
inline constexpr int64_t kMaxExtent = 1 << 22;

inline void expect_width(std::string_view op, int64_t width, int64_t expected) {
  if (width != expected) {
    fail(ErrorKind::bad_file, "the model's tensors do not fit together: {} gets rows of {} where it needs {}", op,
         width, expected);
  }
}

}  // namespace hunch
