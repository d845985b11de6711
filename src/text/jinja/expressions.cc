#include "text/jinja/access.h"
#include "text/jinja/evaluator.h"

namespace hunch::text::jinja {

using Kind = Expression::Kind;

Value Evaluator::evaluate(const Expression& expression) {
  line_ = expression.line;
  context_.budget.spend_on_bytes(expression.name.size());
  const std::vector<Expression>& operands = expression.operands;
  switch (expression.kind) {
    case Kind::constant:
      break;
    case Kind::variable:
      return look_up(expression.name);
    case Kind::list:
    case Kind::tuple:
    case Kind::dict:
      return evaluate_collection(expression);
    case Kind::attribute:
    case Kind::item:
    case Kind::slice:
      return evaluate_access(expression);
    case Kind::call:
    case Kind::filter:
    case Kind::test:
      return evaluate_call(expression);
    case Kind::sign:
    case Kind::binary:
    case Kind::comparison:
      return evaluate_operators(expression);
    case Kind::logical_not:
      return Value::boolean(!evaluate(operands[0]).is_true());
    case Kind::logical_and:
    case Kind::logical_or: {
      const Value left = evaluate(operands[0]);
      return left.is_true() == (expression.kind == Kind::logical_or) ? left : evaluate(operands[1]);
    }
    case Kind::conditional:
      return evaluate(operands[evaluate(operands[0]).is_true() ? 1 : 2]);
  }
  return expression.constant;
}

// Fails here, where the value's name is still known.
Value Evaluator::evaluate_defined(const Expression& expression) {
  Value value = evaluate(expression);
  if (!value.is_defined() && !expression.name.empty()) {
    fail(ErrorKind::invalid_argument, "'{}' is undefined", expression.name);
  }
  return value;
}

Value Evaluator::look_up(std::string_view name) const {
  for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope) {
    if (const auto found = scope->find(name); found != scope->end()) return found->second;
  }
  if (const auto found = globals_.find(name); found != globals_.end()) return found->second;
  const Builtin* function = find_function(name);
  return function ? Value::function(*function, {}) : Value();
}

Value Evaluator::evaluate_collection(const Expression& collection) {
  Items items;
  size_t bytes = 0;
  for (const Expression& operand : collection.operands) {
    bytes += items.emplace_back(evaluate(operand)).deep_size();
    Value::check_size(bytes);
  }
  if (collection.kind == Kind::list) return Value::list(std::move(items));
  if (collection.kind == Kind::tuple) return Value::list(std::move(items), Value::Kind::tuple);
  Entries entries;
  for (size_t i = 0; i < items.size(); i += 2) set_key(entries, items[i], items[i + 1], context_.budget);
  return Value::dict(std::move(entries));
}

Value Evaluator::evaluate_access(const Expression& access) {
  const Value object = evaluate_defined(access.operands[0]);
  if (access.kind == Kind::attribute) return get_attribute(object, access.constant, context_.budget);
  const Value first = evaluate(access.operands[1]);
  if (access.kind == Kind::item) return get_item(object, first, context_.budget);
  const Value stop = evaluate(access.operands[2]);
  return get_slice(object, first, stop, evaluate(access.operands[3]), context_.budget);
}

Value Evaluator::evaluate_call(const Expression& call) {
  const Value subject = evaluate(call.operands[0]);
  Arguments arguments;
  const size_t first_keyword = call.operands.size() - call.keywords.size();
  for (size_t i = 1; i < first_keyword; ++i) arguments.positional.push_back(evaluate(call.operands[i]));
  for (size_t i = 0; i < call.keywords.size(); ++i) {
    arguments.keywords.emplace_back(call.keywords[i], evaluate(call.operands[first_keyword + i]));
  }
  line_ = call.line;
  // Names are resolved only now, so that a template may mention an unknown filter in a branch that does not run.
  if (call.kind == Kind::filter) return invoke(filter_named(call.name), subject, arguments, context_);
  if (call.kind == Kind::test) return invoke(test_named(call.name), subject, arguments, context_);
  if (const Expression& callee = call.operands[0]; !subject.is_defined() && !callee.name.empty()) {
    fail(ErrorKind::unsupported, "the {} '{}' is not supported here",
         callee.kind == Kind::attribute ? "method" : "function", callee.name);
  }
  const Builtin& builtin = subject.builtin();
  return invoke(builtin, subject.bound_self(), arguments, context_);
}

Value Evaluator::evaluate_operators(const Expression& expression) {
  const bool needs_defined = expression.kind != Kind::comparison && expression.operators[0] != Operator::concatenate;
  const auto operand = [&](size_t i) {
    return needs_defined ? evaluate_defined(expression.operands[i]) : evaluate(expression.operands[i]);
  };
  Value left = operand(0);
  if (expression.kind == Kind::sign) {
    if (left.is(Value::Kind::real)) {  // 0 - x would lose the sign of a zero
      return Value::real(expression.operators[0] == Operator::add ? left.as_real() : -left.as_real());
    }
    return apply(expression.operators[0], Value::integer(0), left, context_.budget);
  }
  // A chain of comparisons stops at the first that is false.
  for (size_t i = 0;; ++i) {
    Value right = operand(i + 1);
    Value result = apply(expression.operators[i], left, right, context_.budget);
    if (i + 1 == expression.operators.size() || !result.is_true()) return result;
    left = std::move(right);
  }
}

}  // namespace hunch::text::jinja
