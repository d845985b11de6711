#pragma once

#include <cstdint>
#include <string_view>
#include <type_traits>

#include "base/error.h"
#include "hunch/types.h"

// Checks of a caller's arguments.
namespace hunch {

template <class T>
void expect_within(std::string_view name, T value, std::type_identity_t<T> low, std::type_identity_t<T> high) {
  if (!(value >= low && value <= high))
    fail(ErrorKind::invalid_argument, "{} must be from {} to {}, not {}", name, low, high, value);
}

inline void expect_token(Token token, int64_t vocabulary) {
  if (token < 0 || token >= vocabulary)
    fail(ErrorKind::invalid_argument, "token {} is outside the vocabulary of {}", token, vocabulary);
}

}  // namespace hunch
