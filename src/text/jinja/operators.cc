#include "text/jinja/operators.h"

#include <algorithm>
#include <cmath>

#include "text/jinja/compare.h"
#include "text/jinja/format.h"
#include "text/jinja/print.h"
#include "text/jinja/strings.h"

namespace hunch::text::jinja {
namespace {

using Kind = Value::Kind;

[[noreturn]] void fail_operands(Operator op, const Value& left, const Value& right) {
  reject("cannot apply '{}' to {} and {}", spelling(op), left.kind_name(), right.kind_name());
}

bool is_list_or_tuple(const Value& value) { return value.is(Kind::list) || value.is(Kind::tuple); }

int64_t integer_arithmetic(Operator op, int64_t a, int64_t b) {
  int64_t result = 0;
  const auto checked = [&](bool overflowed) {
    if (overflowed) reject("an integer overflows 64 bits");
    return result;
  };
  switch (op) {
    case Operator::add:
      return checked(__builtin_add_overflow(a, b, &result));
    case Operator::subtract:
      return checked(__builtin_sub_overflow(a, b, &result));
    case Operator::multiply:
      return checked(__builtin_mul_overflow(a, b, &result));
    case Operator::power:
      Sandbox::spend(1);
      if (b == 0) return 1;
      result = integer_arithmetic(op, a, b / 2);
      return integer_arithmetic(Operator::multiply, integer_arithmetic(Operator::multiply, result, b % 2 ? a : 1),
                                result);
    default:
      break;
  }
  // Dividing the lowest integer by -1 traps.
  if (b == -1) return op == Operator::modulo ? 0 : integer_arithmetic(Operator::subtract, 0, a);
  const bool truncated_upward = a % b != 0 && (a < 0) != (b < 0);
  if (op == Operator::modulo) return truncated_upward ? a % b + b : a % b;
  return truncated_upward ? a / b - 1 : a / b;
}

double real_arithmetic(Operator op, double a, double b) {
  switch (op) {
    case Operator::add:
      return a + b;
    case Operator::subtract:
      return a - b;
    case Operator::multiply:
      return a * b;
    case Operator::divide:
      return a / b;
    case Operator::power:
      return std::pow(a, b);
    default:
      break;
  }
  Sandbox::spend(std::abs(a / b) < 0x1p64 ? 4 : 256);  // fmod takes a turn for each bit of the quotient
  double remainder = std::fmod(a, b);
  if (remainder != 0 && (remainder < 0) != (b < 0)) remainder += b;
  if (op == Operator::modulo) return std::copysign(remainder, b);
  return std::copysign(std::round((a - remainder) / b), a / b);
}

Value arithmetic(Operator op, const Value& left, const Value& right) {
  if (!left.is_number() || !right.is_number()) fail_operands(op, left, right);
  const bool divides = op == Operator::divide || op == Operator::floor_divide || op == Operator::modulo;
  if (divides && right.as_real() == 0) reject("division by zero");
  const bool gives_real = op == Operator::divide || (op == Operator::power && right.as_real() < 0);
  if (gives_real || left.is(Kind::real) || right.is(Kind::real)) {
    return Value::real(real_arithmetic(op, left.as_real(), right.as_real()));
  }
  return Value::integer(integer_arithmetic(op, left.as_integer(), right.as_integer()));
}

Text concatenate(const Value& left, const Value& right) {
  Text text;
  if (left.is_string() && right.is_string()) text.reserve(left.as_text().size() + right.as_text().size());
  print(left, text);
  print(right, text);
  return text;
}

Value add(const Value& left, const Value& right) {
  if (left.is_string() && right.is_string()) {
    if (left.is_safe() || right.is_safe()) return Value(concatenate(escape(left), escape(right)), true);
    return Value(concatenate(left, right));
  }
  if (!is_list_or_tuple(left) || left.kind() != right.kind()) return arithmetic(Operator::add, left, right);
  Items items;
  items.reserve(left.as_items().size() + right.as_items().size());
  for (const Value* half : {&left, &right}) items.insert(items.end(), half->as_items().begin(), half->as_items().end());
  return Value::list(std::move(items), left.kind());
}

Value multiply(const Value& left, const Value& right) {
  const Value& unit = right.is_integral() ? left : right;
  const Value& count = right.is_integral() ? right : left;
  if (!count.is_integral() || !(unit.is_string() || is_list_or_tuple(unit))) {
    return arithmetic(Operator::multiply, left, right);
  }
  const int64_t times = unit.is_true() ? count.as_integer() : 0;
  if (unit.is_string()) return Value(repeat(unit.as_text(), times), unit.is_safe());
  Items items;
  for (int64_t i = 0; i < times && items.size() <= kMaxItems; ++i) {  // Value::list reports the excess
    items.insert(items.end(), unit.as_items().begin(), unit.as_items().end());
  }
  return Value::list(std::move(items), unit.kind());
}

bool contains(const Value& whole, const Value& part) {
  if (whole.is_string() && part.is_string()) return find(whole.as_string(), part.as_string()) != std::string_view::npos;
  if (whole.is(Kind::dict)) return whole.as_dict().find(part) != nullptr;
  if (!whole.is_defined()) return false;
  if (!whole.has_items()) fail_operands(Operator::in, part, whole);
  const Items& items = whole.as_items();
  const auto match = std::find_if(items.begin(), items.end(), [&](const Value& item) { return equal(item, part); });
  const bool found = match != items.end();
  if (whole.is(Kind::generator)) whole.consume(match - items.begin() + 1);
  return found;
}

}  // namespace

std::string_view spelling(Operator op) {
  static constexpr std::string_view kSpellings[] = {"+",  "-",  "*", "/",  "//", "%",  "**", "~",
                                                    "==", "!=", "<", "<=", ">",  ">=", "in", "not in"};
  return kSpellings[static_cast<int>(op)];
}

Value apply(Operator op, const Value& left, const Value& right) {
  switch (op) {
    case Operator::add:
      return add(left, right);
    case Operator::multiply:
      return multiply(left, right);
    case Operator::concatenate:
      return Value(concatenate(left, right));
    case Operator::equal:
      return Value::boolean(equal(left, right));
    case Operator::not_equal:
      return Value::boolean(!equal(left, right));
    case Operator::less:
      return Value::boolean(std::is_lt(order(left, right)));
    case Operator::less_equal:
      return Value::boolean(std::is_lteq(order(left, right)));
    case Operator::greater:
      return Value::boolean(std::is_gt(order(left, right)));
    case Operator::greater_equal:
      return Value::boolean(std::is_gteq(order(left, right)));
    case Operator::in:
      return Value::boolean(contains(right, left));
    case Operator::not_in:
      return Value::boolean(!contains(right, left));
    default:
      if (op == Operator::modulo && left.is_string()) return format_with_percent(left, right);
      return arithmetic(op, left, right);
  }
}

}  // namespace hunch::text::jinja
