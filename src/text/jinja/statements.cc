#include "text/jinja/access.h"
#include "text/jinja/evaluator.h"
#include "text/jinja/loop.h"
#include "text/jinja/print.h"

namespace hunch::text::jinja {
namespace {

using StatementKind = Statement::Kind;

struct EndOfLoop {
  ~EndOfLoop() { loop.drop_contents(); }

  Loop& loop;
};

}  // namespace

Text Evaluator::render(const Block& block, const Dict& variables) {
  for (const auto& [name, value] : variables) globals_.set(name, deep_copy(value));
  const Inside inside(*this, nullptr);
  Text out;
  run(block, out);
  return out;
}

Evaluator::Flow Evaluator::run(const Block& block, Text& out) {
  for (const Statement& statement : block) {
    if (const Flow flow = run(statement, out); flow != Flow::next) return flow;
  }
  return Flow::next;
}

Evaluator::Flow Evaluator::run(const Statement& statement, Text& out) {
  const Level level(*this, statement.line);
  switch (statement.kind) {
    case StatementKind::output:
      print(evaluate(statement.expressions[0]), out);
      break;
    case StatementKind::discard:
      evaluate(statement.expressions[0]);
      break;
    case StatementKind::assignment:
      run_assignment(statement.expressions[0], statement.expressions[1]);
      break;
    case StatementKind::macro:
      scope_->set(statement.name, make_macro(statement));
      break;
    case StatementKind::call:
      print(evaluate_call(statement.expressions[0], make_macro(statement)), out);
      break;
    case StatementKind::capture:
      return run_capture(statement, out);
    case StatementKind::choice:
      return run_choice(statement, out);
    case StatementKind::loop:
      return run_loop(statement, std::shared_ptr(scope_), evaluate(statement.expressions[1]), 0, out);
    case StatementKind::with:
      return run_with(statement, out);
    case StatementKind::break_loop:
      return Flow::break_loop;
    case StatementKind::continue_loop:
      return Flow::continue_loop;
  }
  return Flow::next;
}

Evaluator::Flow Evaluator::run_choice(const Statement& choice, Text& out) {
  for (size_t i = 0; i < choice.blocks.size(); ++i) {
    if (i == choice.expressions.size() || evaluate(choice.expressions[i]).is_true()) return run(choice.blocks[i], out);
  }
  return Flow::next;
}

Evaluator::Flow Evaluator::run_with(const Statement& with, Text& out) {
  Items values;
  for (size_t i = 1; i < with.expressions.size(); i += 2) values.push_back(evaluate(with.expressions[i]));
  const Inside inside(*this, scope_);
  for (size_t i = 0; i < values.size(); ++i) assign(with.expressions[2 * i], values[i]);
  return run(with.blocks[0], out);
}

Evaluator::Flow Evaluator::run_capture(const Statement& capture, Text& out) {
  Value result;
  {
    const Inside inside(*this, scope_);
    Text text;
    if (const Flow flow = run(capture.blocks[0], text); flow != Flow::next) return flow;
    scope_->set(kCapturedText, Value(std::move(text)));
    result = evaluate(capture.expressions[0]);
  }
  if (capture.expressions.size() > 1) {
    assign(capture.expressions[1], result);
  } else {
    print(result, out);
  }
  return Flow::next;
}

Evaluator::Flow Evaluator::run_loop(const Statement& statement, const std::shared_ptr<Scope>& outer, const Value& items,
                                    int level, Text& out) {
  const Level recursion_level(*this, statement.line);
  Loop::Condition condition;
  if (statement.expressions.size() > 2) {
    condition = [&](const Value& item) {
      const Level condition_level(*this, statement.line);
      const Inside inside(*this, outer);
      assign(statement.expressions[0], item);
      return evaluate(statement.expressions[2]).is_true();
    };
  }
  Loop::Recursion recursion;
  if (statement.recursive) {
    recursion = [&](const Value& inner_items) {
      Text text;
      run_loop(statement, outer, inner_items, level + 1, text);
      return Value(std::move(text));
    };
  }
  const auto loop = make_metered<Loop>(items, std::move(condition), std::move(recursion), level);
  const EndOfLoop end = {*loop};
  const Value loop_variable(loop);
  // Jinja runs `else` unless some iteration reached the end of the body.
  bool completed_one = false;
  {
    const Inside inside(*this, outer);
    for (Flow flow = Flow::next; flow != Flow::break_loop && loop->advance();) {
      Sandbox::spend(2);
      scope_->drop_contents();  // a `set` in the body lasts for one iteration
      scope_->set("loop", loop_variable);
      assign(statement.expressions[0], loop->current());
      flow = run(statement.blocks[0], out);
      completed_one |= flow == Flow::next;
    }
  }
  if (completed_one || statement.blocks.size() == 1) return Flow::next;
  const Inside inside(*this, outer);
  return run(statement.blocks[1], out);
}

// Templates build whole prompts with `set ns.out = ns.out ~ more`. Dropping the old value first lets it grow in place,
// where copying would take quadratic time.
void Evaluator::run_assignment(const Expression& target, const Expression& source) {
  if (target.kind != Expression::Kind::attribute) return assign(target, evaluate(source));
  Text suffix;
  Value value = evaluate_head(source, suffix);
  if (suffix.size() > 0) assign(target, {});
  value.extend(suffix);
  assign(target, value);
}

void Evaluator::assign(const Expression& target, const Value& value) {
  const Level level(*this, target.line);
  if (target.kind == Expression::Kind::variable) return scope_->set(target.name, value);
  if (target.kind == Expression::Kind::attribute) {
    const Value object = evaluate_defined(target.operands[0]);
    // Jinja2 refuses a dict here, but templates in circulation assign to one.
    if (object.is(Value::Kind::dict)) return object.edit_dict().set(target.constant, value);
    return object.set_attribute(target.constant, value);
  }
  const Items parts = iterate(value);
  if (parts.size() != target.operands.size())
    reject("cannot unpack {} values into {} names", parts.size(), target.operands.size());
  for (size_t i = 0; i < parts.size(); ++i) assign(target.operands[i], parts[i]);
}

}  // namespace hunch::text::jinja
