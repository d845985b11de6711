#include "grammar/schema/factor.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <numeric>
#include <string>

#include "base/error.h"

namespace hunch::grammar {

Factor Factor::of(long double value) {
  value = std::abs(value);
  Factor factor;
  if (value == std::floor(value) && value < 0x1p64L) {
    factor.rest = static_cast<uint64_t>(value);
  } else {
    char buffer[32];
    char* end =
        std::to_chars(buffer, buffer + sizeof buffer, static_cast<double>(value), std::chars_format::scientific).ptr;
    char* mark = std::find(buffer, end, 'e');
    std::string digits(buffer, mark);
    std::erase(digits, '.');
    factor.rest = std::stoull(digits);
    factor.twos = factor.fives = std::stoi(std::string(mark + 1, end)) + 1 - static_cast<int>(digits.size());
  }
  for (; factor.rest % 2 == 0; factor.rest /= 2) ++factor.twos;
  for (; factor.rest % 5 == 0; factor.rest /= 5) ++factor.fives;
  return factor;
}

Factor Factor::operator&(const Factor& other) const {
  Factor both{.twos = std::max(twos, other.twos), .fives = std::max(fives, other.fives)};
  if (__builtin_mul_overflow(rest / std::gcd(rest, other.rest), other.rest, &both.rest))
    fail(ErrorKind::invalid_argument, "the schema's 'multipleOf' values have no common multiple of 19 digits or fewer");
  return both;
}

long double Factor::significand() const {
  long double digits = std::ldexp(static_cast<long double>(rest), twos - exponent());
  for (int i = exponent(); i < fives; ++i) digits *= 5;
  return digits;
}

}  // namespace hunch::grammar
