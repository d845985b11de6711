#pragma once

#include <ctime>
#include <memory>

#include "text/jinja/builtins.h"
#include "text/jinja/scope.h"
#include "text/jinja/syntax.h"

namespace hunch::text::jinja {

// One render of a syntax tree, inside a Sandbox. After a throw, only `line` is usable.
class Evaluator {
 public:
  Evaluator(const std::tm& now, bool adds_any_value) : now_(now), adds_any_value_(adds_any_value) {}

  // `variables` has strings as keys, and stays unchanged.
  Text render(const Block& block, const Dict& variables);
  // Where the evaluation is, or where it failed.
  int line() const { return line_; }

 private:
  enum class Flow { next, break_loop, continue_loop };
  class Macro;

  // Counts one node and one level of recursion while it lives.
  class Level {
   public:
    Level(Evaluator& evaluator, int line) : evaluator_(evaluator) {
      evaluator.line_ = line;
      Sandbox::spend(1);
      if (++evaluator.depth_ > kMaxEvaluationDepth) reject("macros or loops recurse too deeply");
    }
    ~Level() { --evaluator_.depth_; }
    Level(const Level&) = delete;
    Level& operator=(const Level&) = delete;

   private:
    Evaluator& evaluator_;
  };

  // Makes a new scope inside `parent` the present one while it lives.
  class Inside {
   public:
    Inside(Evaluator& evaluator, const std::shared_ptr<Scope>& parent)
        : evaluator_(evaluator), previous_(std::exchange(evaluator.scope_, make_metered<Scope>(parent))) {}
    ~Inside() { evaluator_.scope_ = std::move(previous_); }
    Inside(const Inside&) = delete;
    Inside& operator=(const Inside&) = delete;

   private:
    Evaluator& evaluator_;
    std::shared_ptr<Scope> previous_;
  };

  // In statements.cc.
  Flow run(const Block& block, Text& out);
  Flow run(const Statement& statement, Text& out);
  Flow run_choice(const Statement& choice, Text& out);
  Flow run_with(const Statement& with, Text& out);
  Flow run_capture(const Statement& capture, Text& out);
  Flow run_loop(const Statement& statement, const std::shared_ptr<Scope>& outer, const Value& items, int level,
                Text& out);
  void run_assignment(const Expression& target, const Expression& source);
  void assign(const Expression& target, const Value& value);

  // In macros.cc.
  Value make_macro(const Statement& definition);
  Value call_macro(const Statement& definition, const std::shared_ptr<Scope>& home, const Arguments& arguments);
  void bind_parameters(const Statement& definition, const Arguments& arguments);

  // In expressions.cc.
  Value evaluate(const Expression& expression);
  Value evaluate_defined(const Expression& expression);
  Value look_up(const Expression& variable);
  Value evaluate_collection(const Expression& collection);
  Value evaluate_access(const Expression& access);
  Value evaluate_logic(const Expression& logic);
  Value evaluate_filter(const Expression& filter);
  // `caller` is the body of a call block, if defined.
  Value evaluate_call(const Expression& call, const Value& caller);
  Arguments evaluate_arguments(const Expression& call);
  Value combine(Operator op, const Value& left, const Value& right) const;
  Value evaluate_operators(const Expression& expression);
  // Like `evaluate`, but leaves the plain strings that are joined to the end of a result in `suffix`.
  Value evaluate_head(const Expression& expression, Text& suffix);

  std::tm now_;
  bool adds_any_value_;
  Dict globals_;
  std::shared_ptr<Scope> scope_;
  int depth_ = 0;
  int line_ = 1;
};

}  // namespace hunch::text::jinja
