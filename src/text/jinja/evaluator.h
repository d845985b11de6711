#pragma once

#include <vector>

#include "text/jinja/builtins.h"
#include "text/jinja/syntax.h"

namespace hunch::text::jinja {

// One render of a syntax tree, for one thread. The variables must outlive it. After a throw, only `line` is usable.
class Evaluator {
 public:
  Evaluator(const Variables& variables, const Context& context) : globals_(variables), context_(context) {}

  Text render(const Block& block);
  // Where the evaluation is, or where it failed.
  int line() const { return line_; }

 private:
  enum class Flow { next, break_loop, continue_loop };

  // In statements.cc.
  Flow run(const Block& block, Text& out);
  Flow run(const Statement& statement, Text& out);
  Flow run_in_new_scope(const Block& block, Text& out);
  Flow run_choice(const Statement& choice, Text& out);
  Flow run_loop(const Statement& loop, Text& out);
  Items loop_items(const Statement& loop);
  void assign(const Expression& target, const Value& value);

  // In expressions.cc.
  Value evaluate(const Expression& expression);
  Value evaluate_defined(const Expression& expression);
  Value look_up(std::string_view name) const;
  Value evaluate_collection(const Expression& collection);
  Value evaluate_access(const Expression& access);
  Value evaluate_call(const Expression& call);
  Value evaluate_operators(const Expression& expression);

  const Variables& globals_;
  Context context_;
  std::vector<Variables> scopes_;  // the innermost last
  int line_ = 1;
};

}  // namespace hunch::text::jinja
