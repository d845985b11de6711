// The filters that give numbers from single values.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "text/jinja/builtins.h"
#include "text/jinja/numbers.h"
#include "text/jinja/operators.h"

namespace hunch::text::jinja {
namespace {

std::optional<double> to_real(const Value& value) {
  if (!value.is_defined()) reject("cannot convert an undefined value to a number");
  if (value.is_string()) return parse_real(value.as_string());
  return value.is_number() ? std::optional(value.as_real()) : std::nullopt;
}

Value int_filter(const Call& call) {
  if (call.self.is_integral()) return Value::integer(call.self.as_integer());
  if (call.self.is_string()) {
    if (const auto number = parse_integer(call.self.as_string(), call.integer("base", 10)))
      return Value::integer(*number);
  }
  const auto real = to_real(call.self);
  return real && std::isfinite(*real) ? Value::integer(truncate_to_integer(*real))
                                      : call.optional("default", Value::integer(0));
}

Value float_filter(const Call& call) {
  const auto real = to_real(call.self);
  return real ? Value::real(*real) : call.optional("default", Value::real(0));
}

Value absolute(const Call& call) {
  if (!call.self.is_integral()) return Value::real(std::abs(call.self.as_real()));
  return apply(call.self.as_integer() < 0 ? Operator::subtract : Operator::add, Value::integer(0), call.self);
}

// Halves go to the even neighbour, judged by the exact binary value, which is also how decimals are printed.
double round_to_even(double number, int64_t digits) {
  Sandbox::spend(200 + 4 * std::abs(digits));
  if (digits >= 0) return parse_real(fmt::format("{:.{}f}", number, digits)).value_or(number);
  const double unit = std::pow(10.0, -digits);
  return std::nearbyint(number / unit) * unit;
}

Value round_filter(const Call& call) {
  const int64_t digits = std::clamp<int64_t>(call.integer("precision", 0), -300, 300);
  const std::string_view method = call.optional_string("method").value_or("common");
  const double number = call.self.as_real();
  if (method == "common") {
    if (!call.self.is_integral()) return Value::real(round_to_even(number, digits));
    return Value::integer(digits >= 0 ? call.self.as_integer() : truncate_to_integer(round_to_even(number, digits)));
  }
  if (method != "ceil" && method != "floor") reject("'round' takes the method common, ceil or floor");
  const double scale = std::pow(10.0, digits);
  // Python rounds to an integer first, which has no negative zero.
  return Value::real(((method == "ceil" ? std::ceil(number * scale) : std::floor(number * scale)) + 0.0) / scale);
}

constexpr Builtin kNumberFilters[] = {
    {"abs", absolute},
    {"float", float_filter, {"default"}},
    {"int", int_filter, {"default", "base"}},
    {"round", round_filter, {"precision", "method"}},
};

}  // namespace

Table number_filters() { return kNumberFilters; }

}  // namespace hunch::text::jinja
