#pragma once

#include <limits>
#include <optional>

#include "grammar/schema/factor.h"
#include "grammar/terms.h"

namespace hunch::grammar {

// Both ends are included. A long double holds each double and each integer of 64 bits exactly.
struct NumberRange {
  static constexpr long double kLargest = std::numeric_limits<double>::max();

  long double low = -kLargest;
  long double high = kLargest;
  bool integral = false;
  std::optional<Factor> factor;  // of which each number is a multiple

  bool empty() const;
  bool contains(long double value) const;
  NumberRange operator&(const NumberRange& other) const;
};

// The numbers of the range as JSON writes them. They stay within it when they are read as doubles.
Term number_term(Terms& terms, const NumberRange& range);

}  // namespace hunch::grammar
