#pragma once

#include <initializer_list>
#include <map>
#include <optional>
#include <string>

#include "text/jinja/cursor.h"
#include "text/jinja/syntax.h"

namespace hunch::text::jinja {

// Recursive descent with Jinja's precedence. The cursor must outlive it.
class ExpressionParser {
 public:
  explicit ExpressionParser(Cursor& cursor) : in_(cursor) {}

  // Each of these also takes a tuple without brackets.
  Expression any() { return bare_tuple(&ExpressionParser::conditional); }
  Expression without_inline_if() { return bare_tuple(&ExpressionParser::disjunction); }
  Expression target() { return bare_tuple(&ExpressionParser::single_target); }

  // One expression, which a comma ends.
  Expression single() { return conditional(); }
  // The filters of a block, applied to kCapturedText. `starts_bare` if the first has no bar before it.
  Expression block_filters(bool starts_bare);

  // How often a variable has been read so far.
  int mentions(const std::string& name) { return mentions_[name]; }

 private:
  using Rule = Expression (ExpressionParser::*)();

  Expression bare_tuple(Rule element);
  Expression single_target();

  // From the loosest binding to the tightest.
  Expression conditional();
  Expression disjunction();
  Expression conjunction();
  Expression negation();
  Expression comparison();
  Expression sum();
  Expression concatenation();
  Expression product();
  Expression power();
  Expression filtered();
  Expression signed_value();
  Expression postfixed();
  Expression primary();

  Expression left_associative(std::initializer_list<Operator> operators, Rule operand);
  std::optional<Operator> take_operator(std::initializer_list<Operator> operators);
  Expression filter(Expression input);
  Expression test(Expression input);
  Expression attribute(Expression object);
  Expression subscript(Expression object);
  Expression literal();
  Expression collection(Expression::Kind kind, std::string_view closer);
  void add_arguments(Expression& call);

  Expression variable(std::string_view name) const;
  Expression constant(Value value) const;
  Expression node(Expression::Kind kind) const;
  Expression node(Expression::Kind kind, Expression first_operand) const;

  Cursor& in_;
  std::map<std::string, int> mentions_;
};

}  // namespace hunch::text::jinja
