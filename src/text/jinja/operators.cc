#include "text/jinja/operators.h"

#include <algorithm>
#include <cmath>
#include <compare>

#include "text/jinja/access.h"
#include "text/jinja/print.h"
#include "text/jinja/strings.h"

namespace hunch::text::jinja {
namespace {

using Kind = Value::Kind;

[[noreturn]] void fail_operands(Operator op, const Value& left, const Value& right) {
  fail(ErrorKind::invalid_argument, "cannot apply '{}' to {} and {}", spelling(op), left.kind_name(),
       right.kind_name());
}

bool is_list_or_tuple(const Value& value) { return value.is(Kind::list) || value.is(Kind::tuple); }

int64_t integer_arithmetic(Operator op, int64_t a, int64_t b) {
  int64_t result = 0;
  const auto checked = [&](bool overflowed) {
    if (overflowed) fail(ErrorKind::invalid_argument, "an integer overflows 64 bits");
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
  double remainder = std::fmod(a, b);
  if (remainder != 0 && (remainder < 0) != (b < 0)) remainder += b;
  return op == Operator::modulo ? std::copysign(remainder, b) : std::round((a - remainder) / b);
}

Value arithmetic(Operator op, const Value& left, const Value& right) {
  if (!left.is_number() || !right.is_number()) fail_operands(op, left, right);
  const bool divides = op == Operator::divide || op == Operator::floor_divide || op == Operator::modulo;
  if (divides && right.as_real() == 0) fail(ErrorKind::invalid_argument, "division by zero");
  const bool gives_real = op == Operator::divide || (op == Operator::power && right.as_real() < 0);
  if (gives_real || left.is(Kind::real) || right.is(Kind::real)) {
    return Value::real(real_arithmetic(op, left.as_real(), right.as_real()));
  }
  return Value::integer(integer_arithmetic(op, left.as_integer(), right.as_integer()));
}

Value concatenate(const Value& left, const Value& right) {
  Text text = to_text(left);
  print(right, text);
  return Value(std::move(text));
}

Value add(const Value& left, const Value& right) {
  if (left.is(Kind::string) && right.is(Kind::string)) return concatenate(left, right);
  if (!is_list_or_tuple(left) || left.kind() != right.kind()) return arithmetic(Operator::add, left, right);
  Items items = left.as_items();
  items.insert(items.end(), right.as_items().begin(), right.as_items().end());
  return Value::list(std::move(items), left.kind());
}

Value multiply(const Value& left, const Value& right) {
  const Value& unit = right.is_integral() ? left : right;
  const Value& count = right.is_integral() ? right : left;
  if (!count.is_integral() || !(unit.is(Kind::string) || is_list_or_tuple(unit))) {
    return arithmetic(Operator::multiply, left, right);
  }
  const int64_t times = unit.is_true() ? count.as_integer() : 0;
  if (unit.is(Kind::string)) {
    Text text;
    for (int64_t i = 0; i < times; ++i) text.append(unit.as_text());
    return Value(std::move(text));
  }
  Items items;
  for (int64_t i = 0; i < times && items.size() <= kMaxItems; ++i) {  // Value::list reports the excess
    items.insert(items.end(), unit.as_items().begin(), unit.as_items().end());
  }
  return Value::list(std::move(items), unit.kind());
}

std::partial_ordering order(Operator op, const Value& left, const Value& right, Budget& budget) {
  if (left.is_integral() && right.is_integral()) return left.as_integer() <=> right.as_integer();
  if (left.is_number() && right.is_number()) return left.as_real() <=> right.as_real();
  if (left.is(Kind::string) && right.is(Kind::string)) {
    budget.spend_on_bytes(std::min(left.as_text().size(), right.as_text().size()));
    return left.as_text().view().compare(right.as_text().view()) <=> 0;
  }
  if (!is_list_or_tuple(left) || left.kind() != right.kind()) fail_operands(op, left, right);
  const Items& a = left.as_items();
  const Items& b = right.as_items();
  for (size_t i = 0; i < a.size() && i < b.size(); ++i) {
    if (!equal(a[i], b[i], budget)) return order(op, a[i], b[i], budget);
  }
  return a.size() <=> b.size();
}

bool contains(const Value& whole, const Value& part, Budget& budget) {
  if (whole.is(Kind::string) && part.is(Kind::string)) {
    budget.spend_on_bytes(whole.as_text().size());
    return find(whole.as_text().view(), part.as_text().view()) != std::string_view::npos;
  }
  if (whole.is(Kind::dict)) return find_key(whole.as_entries(), part, budget) != nullptr;
  if (!whole.is_defined()) return false;
  if (!whole.has_items()) fail_operands(Operator::in, part, whole);
  const Items& items = whole.as_items();
  return std::any_of(items.begin(), items.end(), [&](const Value& item) { return equal(item, part, budget); });
}

}  // namespace

std::string_view spelling(Operator op) {
  static constexpr std::string_view kSpellings[] = {"+",  "-",  "*", "/",  "//", "%",  "**", "~",
                                                    "==", "!=", "<", "<=", ">",  ">=", "in", "not in"};
  return kSpellings[static_cast<int>(op)];
}

Value apply(Operator op, const Value& left, const Value& right, Budget& budget) {
  switch (op) {
    case Operator::add:
      return paid(add(left, right), budget);
    case Operator::multiply:
      return paid(multiply(left, right), budget);
    case Operator::concatenate:
      return paid(concatenate(left, right), budget);
    case Operator::equal:
      return Value::boolean(equal(left, right, budget));
    case Operator::not_equal:
      return Value::boolean(!equal(left, right, budget));
    case Operator::less:
      return Value::boolean(std::is_lt(order(op, left, right, budget)));
    case Operator::less_equal:
      return Value::boolean(std::is_lteq(order(op, left, right, budget)));
    case Operator::greater:
      return Value::boolean(std::is_gt(order(op, left, right, budget)));
    case Operator::greater_equal:
      return Value::boolean(std::is_gteq(order(op, left, right, budget)));
    case Operator::in:
      return Value::boolean(contains(right, left, budget));
    case Operator::not_in:
      return Value::boolean(!contains(right, left, budget));
    default:
      if (op == Operator::modulo && left.is(Kind::string)) {
        fail(ErrorKind::unsupported, "formatting a string with '%' is not supported");
      }
      return arithmetic(op, left, right);
  }
}

bool equal(const Value& left, const Value& right, Budget& budget) {
  budget.spend(1);
  if (left.is_number() && right.is_number()) return std::is_eq(order(Operator::equal, left, right, budget));
  if (left.kind() != right.kind()) return false;
  if (left.has_items()) {
    const Items& a = left.as_items();
    const Items& b = right.as_items();
    return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                      [&](const Value& x, const Value& y) { return equal(x, y, budget); });
  }
  switch (left.kind()) {
    case Kind::string:
      return left.as_text().size() == right.as_text().size() && std::is_eq(order(Operator::equal, left, right, budget));
    case Kind::dict:
      for (const auto& [key, value] : left.as_entries()) {
        const auto* other = find_key(right.as_entries(), key, budget);
        if (!other || !equal(value, other->second, budget)) return false;
      }
      return left.as_entries().size() == right.as_entries().size();
    case Kind::name_space:
      return &left.attributes() == &right.attributes();
    case Kind::function:
      return &left.builtin() == &right.builtin() && equal(left.bound_self(), right.bound_self(), budget);
    default:
      return true;
  }
}

}  // namespace hunch::text::jinja
