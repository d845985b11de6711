#pragma once

#include <compare>
#include <cstdint>

namespace hunch::grammar {

// A positive decimal number, as rest * 2^twos * 5^fives. That makes `multipleOf` exact: 0.07 is a multiple of 0.01.
struct Factor {
  uint64_t rest = 1;  // has no factor 2 or 5
  int twos = 0;
  int fives = 0;

  // Of the shortest digits that read back as `value`, which must not be 0. The sign is ignored.
  static Factor of(long double value);

  bool divides(const Factor& other) const {
    return other.rest % rest == 0 && other.twos >= twos && other.fives >= fives;
  }
  // The least common multiple. Throws if it has too many digits.
  Factor operator&(const Factor& other) const;
  // The number is significand() * 10^exponent().
  long double significand() const;
  int exponent() const { return twos < fives ? twos : fives; }

  auto operator<=>(const Factor&) const = default;  // NOLINT(modernize-use-nullptr): a false alarm
};

}  // namespace hunch::grammar
