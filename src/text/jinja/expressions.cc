#include "text/jinja/access.h"
#include "text/jinja/evaluator.h"
#include "text/jinja/print.h"

namespace hunch::text::jinja {
namespace {

using ExpressionKind = Expression::Kind;

void add_keyword(Arguments& arguments, const Value& name, const Value& value) {
  const std::string_view spelled = name.as_string();
  if (arguments.keywords.find(name)) reject("the argument '{}' is given twice", spelled);
  arguments.keywords.set(name, value);
}

}  // namespace

Value Evaluator::evaluate(const Expression& expression) {
  const Level level(*this, expression.line);
  switch (expression.kind) {
    case ExpressionKind::variable:
      return look_up(expression);
    case ExpressionKind::list:
    case ExpressionKind::tuple:
    case ExpressionKind::dict:
      return evaluate_collection(expression);
    case ExpressionKind::attribute:
    case ExpressionKind::item:
    case ExpressionKind::slice:
      return evaluate_access(expression);
    case ExpressionKind::call:
      return evaluate_call(expression, {});
    case ExpressionKind::filter:
    case ExpressionKind::test:
      return evaluate_filter(expression);
    case ExpressionKind::sign:
    case ExpressionKind::binary:
    case ExpressionKind::comparison:
      return evaluate_operators(expression);
    case ExpressionKind::logical_not:
    case ExpressionKind::logical_and:
    case ExpressionKind::logical_or:
    case ExpressionKind::conditional:
      return evaluate_logic(expression);
    default:
      return expression.constant;
  }
}

// Fails here, where the value's name is still known.
Value Evaluator::evaluate_defined(const Expression& expression) {
  Value value = evaluate(expression);
  if (!value.is_defined() && !expression.name.empty()) reject("'{}' is undefined", expression.name);
  return value;
}

Value Evaluator::look_up(const Expression& variable) {
  const Value* value = scope_->find(variable.name);
  if (!value) value = globals_.find(variable.constant);
  return value ? *value : find_function(variable.name, now_);
}

Value Evaluator::evaluate_collection(const Expression& collection) {
  Items items;
  items.reserve(collection.operands.size());
  for (const Expression& operand : collection.operands) items.push_back(evaluate(operand));
  if (collection.kind == ExpressionKind::list) return Value::list(std::move(items));
  if (collection.kind == ExpressionKind::tuple) return Value::tuple(std::move(items));
  Dict entries;
  for (size_t i = 0; i < items.size(); i += 2) entries.set(items[i], items[i + 1]);
  return Value::dict(std::move(entries));
}

Value Evaluator::evaluate_access(const Expression& access) {
  const Value object = evaluate_defined(access.operands[0]);
  if (access.kind == ExpressionKind::attribute) return get_attribute(object, access.constant);
  const Value first = evaluate(access.operands[1]);
  if (access.kind == ExpressionKind::item) return get_item(object, first);
  const Value stop = evaluate(access.operands[2]);
  return get_slice(object, first, stop, evaluate(access.operands[3]));
}

Value Evaluator::evaluate_logic(const Expression& logic) {
  Value first = evaluate(logic.operands[0]);
  if (logic.kind == ExpressionKind::logical_not) return Value::boolean(!first.is_true());
  if (logic.kind == ExpressionKind::conditional) return evaluate(logic.operands[first.is_true() ? 1 : 2]);
  if (first.is_true() == (logic.kind == ExpressionKind::logical_or)) return first;
  return evaluate(logic.operands[1]);
}

// Names are resolved only now, so that a template may mention an unknown filter in a branch that does not run.
Value Evaluator::evaluate_filter(const Expression& filter) {
  const Value subject = evaluate(filter.operands[0]);
  const Arguments arguments = evaluate_arguments(filter);
  return invoke(filter.kind == ExpressionKind::filter ? filter_named(filter.name) : test_named(filter.name), subject,
                arguments);
}

Value Evaluator::evaluate_call(const Expression& call, const Value& caller) {
  const Expression& callee = call.operands[0];
  const bool is_method = callee.kind == ExpressionKind::attribute;
  Value subject = is_method ? evaluate_defined(callee.operands[0]) : evaluate(callee);
  Arguments arguments = evaluate_arguments(call);
  if (caller.is_defined()) add_keyword(arguments, Value::string("caller"), caller);
  if (is_method) {
    if (subject.is(Value::Kind::object)) return subject.as_object().call_method(callee.name, arguments);
    if (const Builtin* method = find_method(subject.kind(), callee.name)) return invoke(*method, subject, arguments);
    subject = get_attribute(subject, callee.constant);
  }
  if (!subject.is_defined() && !callee.name.empty()) {
    fail(ErrorKind::unsupported, "the {} '{}' is not supported here", is_method ? "method" : "function", callee.name);
  }
  return subject.as_object().call(arguments);
}

Arguments Evaluator::evaluate_arguments(const Expression& call) {
  Arguments arguments;
  for (size_t i = 1; i < call.operands.size(); ++i) {
    const Expression& argument = call.operands[i];
    if (argument.kind == ExpressionKind::keyword) {
      add_keyword(arguments, argument.constant, evaluate(argument.operands[0]));
    } else if (argument.kind == ExpressionKind::spread_items) {
      for (const Value& item : iterate(evaluate(argument.operands[0]))) arguments.positional.push_back(item);
    } else if (argument.kind == ExpressionKind::spread_keywords) {
      const Value entries = evaluate(argument.operands[0]);
      for (const auto& [name, value] : entries.as_dict()) add_keyword(arguments, name, value);
    } else {
      arguments.positional.push_back(evaluate(argument));
    }
  }
  line_ = call.line;
  return arguments;
}

Value Evaluator::combine(Operator op, const Value& left, const Value& right) const {
  if (!adds_any_value_ || op != Operator::add || left.is_string() == right.is_string()) return apply(op, left, right);
  Text json;
  print_json(left.is_string() ? right : left, {.item_separator = Text(", "), .key_separator = Text(": ")}, json);
  const Value text(std::move(json));
  return left.is_string() ? apply(op, left, text) : apply(op, text, right);
}

Value Evaluator::evaluate_operators(const Expression& expression) {
  const Operator first = expression.operators[0];
  const bool takes_undefined =
      expression.kind == ExpressionKind::comparison || first == Operator::concatenate || first == Operator::modulo;
  const auto operand = [&](size_t i) {
    return takes_undefined ? evaluate(expression.operands[i]) : evaluate_defined(expression.operands[i]);
  };
  Value left = operand(0);
  if (expression.kind == ExpressionKind::sign) {
    if (left.is(Value::Kind::real)) {  // 0 - x would lose the sign of a zero
      return Value::real(first == Operator::add ? left.as_real() : -left.as_real());
    }
    return apply(first, Value::integer(0), left);
  }
  // A chain of comparisons stops at the first that is false.
  for (size_t i = 0;; ++i) {
    Value right = operand(i + 1);
    Value result = combine(expression.operators[i], left, right);
    if (i + 1 == expression.operators.size() || !result.is_true()) return result;
    left = std::move(right);
  }
}

Value Evaluator::evaluate_head(const Expression& expression, Text& suffix) {
  if (expression.kind != ExpressionKind::binary) return evaluate(expression);
  const Operator op = expression.operators[0];
  if (op != Operator::add && op != Operator::concatenate) return evaluate(expression);
  const Level level(*this, expression.line);
  Value head = evaluate_head(expression.operands[0], suffix);
  const Value next = op == Operator::add ? evaluate_defined(expression.operands[1]) : evaluate(expression.operands[1]);
  if (head.is_string() && !head.is_safe() && next.is_string() && !next.is_safe()) {
    suffix.append(next.as_text());
    return head;
  }
  head.extend(std::exchange(suffix, {}));
  return combine(op, head, next);
}

}  // namespace hunch::text::jinja
