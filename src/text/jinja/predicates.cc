// Jinja's tests, as in `x is string`.

#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"

namespace hunch::text::jinja {
namespace {

using enum Value::Kind;

template <Value::Kind... kKinds>
Value is_one_of(const Call& call) {
  return Value::boolean((call.self.is(kKinds) || ...));
}

template <bool kValue>
Value is_boolean(const Call& call) {
  return Value::boolean(call.self.is(boolean) && call.self.is_true() == kValue);
}

template <Operator kOperator>
constexpr Builtin comparison(std::string_view name) {
  return {name,
          [](const Call& call) { return apply(kOperator, call.self, call.required("other"), call.context.budget); },
          {"other"}};
}

Value leaves_remainder(const Call& call, const Value& divisor, int64_t remainder) {
  Budget& budget = call.context.budget;
  return Value::boolean(equal(apply(Operator::modulo, call.self, divisor, budget), Value::integer(remainder), budget));
}

constexpr Builtin kTests[] = {
    {"defined", [](const Call& call) { return Value::boolean(call.self.is_defined()); }},
    {"undefined", is_one_of<undefined>},
    {"none", is_one_of<none>},
    {"boolean", is_one_of<boolean>},
    {"true", is_boolean<true>},
    {"false", is_boolean<false>},
    {"integer", is_one_of<integer>},
    {"float", is_one_of<real>},
    {"number", is_one_of<boolean, integer, real>},
    {"string", is_one_of<string>},
    {"mapping", is_one_of<dict>},
    {"sequence", is_one_of<undefined, string, list, tuple, dict>},
    {"iterable", is_one_of<undefined, string, list, tuple, dict, generator>},
    {"even", [](const Call& call) { return leaves_remainder(call, Value::integer(2), 0); }},
    {"odd", [](const Call& call) { return leaves_remainder(call, Value::integer(2), 1); }},
    {"divisibleby", [](const Call& call) { return leaves_remainder(call, call.required("num"), 0); }, {"num"}},
    comparison<Operator::in>("in"),
    comparison<Operator::equal>("=="),
    comparison<Operator::equal>("eq"),
    comparison<Operator::equal>("equalto"),
    comparison<Operator::not_equal>("!="),
    comparison<Operator::not_equal>("ne"),
    comparison<Operator::less>("<"),
    comparison<Operator::less>("lt"),
    comparison<Operator::less>("lessthan"),
    comparison<Operator::less_equal>("<="),
    comparison<Operator::less_equal>("le"),
    comparison<Operator::greater>(">"),
    comparison<Operator::greater>("gt"),
    comparison<Operator::greater>("greaterthan"),
    comparison<Operator::greater_equal>(">="),
    comparison<Operator::greater_equal>("ge"),
};

}  // namespace

const Builtin& test_named(std::string_view name) {
  const Builtin* test = find_in(kTests, name);
  if (!test) fail(ErrorKind::unsupported, "the test '{}' is not supported", name);
  return *test;
}

}  // namespace hunch::text::jinja
