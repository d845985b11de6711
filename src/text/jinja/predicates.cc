// Jinja's tests, as in `x is string`.

#include "text/jinja/builtins.h"
#include "text/jinja/casing.h"
#include "text/jinja/compare.h"
#include "text/jinja/operators.h"
#include "text/jinja/print.h"

namespace hunch::text::jinja {
namespace {

using enum Value::Kind;

template <Value::Kind... kKinds>
Value has_kind(const Call& call) {
  return Value::boolean((call.self.is(kKinds) || ...));
}

template <bool kValue>
Value is_boolean(const Call& call) {
  return Value::boolean(call.self.is(boolean) && call.self.is_true() == kValue);
}

template <Operator kOperator>
constexpr Builtin comparison(std::string_view name) {
  return {name, [](const Call& call) { return apply(kOperator, call.self, call.required("other")); }, {"other"}};
}

Value leaves_remainder(const Call& call, const Value& divisor, int64_t remainder) {
  return Value::boolean(equal(apply(Operator::modulo, call.self, divisor), Value::integer(remainder)));
}

constexpr Builtin kTests[] = {
    {"defined", [](const Call& call) { return Value::boolean(call.self.is_defined()); }},
    {"undefined", has_kind<undefined>},
    {"none", has_kind<none>},
    {"boolean", has_kind<boolean>},
    {"true", is_boolean<true>},
    {"false", is_boolean<false>},
    {"integer", has_kind<integer>},
    {"float", has_kind<real>},
    {"number", has_kind<boolean, integer, real>},
    {"string", has_kind<string>},
    {"mapping", has_kind<dict>},
    {"sequence", has_kind<undefined, string, list, tuple, range, dict>},
    {"iterable", has_kind<undefined, string, list, tuple, range, view, generator, dict>},
    {"callable", has_kind<undefined, object>},
    {"escaped", [](const Call& call) { return Value::boolean(call.self.is_safe()); }},
    {"lower",
     [](const Call& call) { return Value::boolean(is_all_in_case(to_text(call.self).view(), Casing::lower)); }},
    {"upper",
     [](const Call& call) { return Value::boolean(is_all_in_case(to_text(call.self).view(), Casing::upper)); }},
    {"filter",
     [](const Call& call) { return Value::boolean(call.self.is_string() && find_filter(call.self.as_string())); }},
    {"test",
     [](const Call& call) { return Value::boolean(call.self.is_string() && find_test(call.self.as_string())); }},
    {"sameas",
     [](const Call& call) {
       return Value::boolean(call.self.is_defined() && call.self.is_same(call.required("other")));
     },
     {"other"}},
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

Table tests() { return kTests; }

}  // namespace hunch::text::jinja
