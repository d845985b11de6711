#pragma once

#include <string_view>

#include "text/jinja/value.h"

// Python's binary operators. Integers have 64 bits, and overflow is an error.
namespace hunch::text::jinja {

enum class Operator {
  add,
  subtract,
  multiply,
  divide,
  floor_divide,
  modulo,
  power,
  concatenate,
  equal,
  not_equal,
  less,
  less_equal,
  greater,
  greater_equal,
  in,
  not_in,
};

// As in a template: "+", "not in".
std::string_view spelling(Operator op);

// Throws for operands that do not fit.
Value apply(Operator op, const Value& left, const Value& right);

}  // namespace hunch::text::jinja
