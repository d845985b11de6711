#include "text/jinja/access.h"
#include "text/jinja/evaluator.h"
#include "text/jinja/print.h"

namespace hunch::text::jinja {
namespace {

using Kind = Statement::Kind;

// Sets the attributes of the variable `loop`.
void describe_iteration(const Value& state, const Items& items, int64_t index, Budget& budget) {
  const int64_t left = std::ssize(items) - 1 - index;
  state.set_attribute("index", Value::integer(index + 1));
  state.set_attribute("index0", Value::integer(index));
  state.set_attribute("revindex", Value::integer(left + 1));
  state.set_attribute("revindex0", Value::integer(left));
  state.set_attribute("length", Value::integer(std::ssize(items)));
  state.set_attribute("first", Value::boolean(index == 0));
  state.set_attribute("last", Value::boolean(left == 0));
  state.set_attribute("previtem", index > 0 ? items[index - 1] : Value());
  state.set_attribute("nextitem", left > 0 ? items[index + 1] : Value());
  budget.spend(std::ssize(state.attributes()) / 2);
}

}  // namespace

Text Evaluator::render(const Block& block) {
  Text out;
  run_in_new_scope(block, out);
  return out;
}

Evaluator::Flow Evaluator::run(const Block& block, Text& out) {
  for (const Statement& statement : block) {
    if (const Flow flow = run(statement, out); flow != Flow::next) return flow;
  }
  return Flow::next;
}

Evaluator::Flow Evaluator::run(const Statement& statement, Text& out) {
  line_ = statement.line;
  context_.budget.spend(1);
  switch (statement.kind) {
    case Kind::output: {
      const size_t before = out.size();
      print(evaluate(statement.expressions[0]), out);
      context_.budget.spend_on_bytes(out.size() - before);
      break;
    }
    case Kind::assignment:
      assign(statement.expressions[0], evaluate(statement.expressions[1]));
      break;
    case Kind::capture: {
      Text captured;
      if (const Flow flow = run_in_new_scope(statement.blocks[0], captured); flow != Flow::next) return flow;
      assign(statement.expressions[0], Value(std::move(captured)));
      break;
    }
    case Kind::choice:
      return run_choice(statement, out);
    case Kind::loop:
      return run_loop(statement, out);
    case Kind::scope:
      return run_in_new_scope(statement.blocks[0], out);
    case Kind::break_loop:
      return Flow::break_loop;
    case Kind::continue_loop:
      return Flow::continue_loop;
  }
  return Flow::next;
}

Evaluator::Flow Evaluator::run_in_new_scope(const Block& block, Text& out) {
  scopes_.emplace_back();
  const Flow flow = run(block, out);
  scopes_.pop_back();
  return flow;
}

Evaluator::Flow Evaluator::run_choice(const Statement& choice, Text& out) {
  for (size_t i = 0; i < choice.blocks.size(); ++i) {
    if (i == choice.expressions.size() || evaluate(choice.expressions[i]).is_true()) return run(choice.blocks[i], out);
  }
  return Flow::next;
}

Evaluator::Flow Evaluator::run_loop(const Statement& loop, Text& out) {
  const Items items = loop_items(loop);
  if (items.empty()) return loop.blocks.size() > 1 ? run_in_new_scope(loop.blocks[1], out) : Flow::next;
  const Value state = Value::name_space();
  Flow flow = Flow::next;
  for (int64_t i = 0; i < std::ssize(items) && flow != Flow::break_loop; ++i) {
    describe_iteration(state, items, i, context_.budget);
    scopes_.emplace_back().emplace("loop", state);  // a `set` in the body lasts for one iteration
    assign(loop.expressions[0], items[i]);
    flow = run(loop.blocks[0], out);
    scopes_.pop_back();
  }
  return Flow::next;
}

Items Evaluator::loop_items(const Statement& loop) {
  Items items = iterate(evaluate(loop.expressions[1]), context_.budget);
  if (loop.expressions.size() > 2) {
    scopes_.emplace_back();
    std::erase_if(items, [&](const Value& item) {
      assign(loop.expressions[0], item);
      return !evaluate(loop.expressions[2]).is_true();
    });
    scopes_.pop_back();
  }
  return items;
}

void Evaluator::assign(const Expression& target, const Value& value) {
  context_.budget.spend_on_bytes(target.name.size());
  if (target.kind == Expression::Kind::variable) {
    scopes_.back().insert_or_assign(target.name, value);
  } else if (target.kind == Expression::Kind::tuple) {
    const Items parts = iterate(value, context_.budget);
    if (parts.size() != target.operands.size()) {
      fail(ErrorKind::invalid_argument, "cannot unpack {} values into {} names", parts.size(), target.operands.size());
    }
    for (size_t i = 0; i < parts.size(); ++i) assign(target.operands[i], parts[i]);
  } else {
    evaluate_defined(target.operands[0]).set_attribute(target.name, value);
  }
}

}  // namespace hunch::text::jinja
