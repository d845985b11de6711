#pragma once

#include <limits>
#include <span>
#include <string_view>

#include "server/fields.h"

namespace hunch::server {

// A field that would change the answer, with the values at which it does not. False and empty ones never do.
struct Unsupported {
  static constexpr double kAny = std::numeric_limits<double>::infinity();

  std::string_view name;
  std::string_view advice;  // for the error message
  double lowest = 0;
  double highest = 0;
};

// Throws a 400 for the first of these that the body sets to a value with an effect.
void refuse_unsupported(const Field& body, std::span<const Unsupported> fields);

}  // namespace hunch::server
