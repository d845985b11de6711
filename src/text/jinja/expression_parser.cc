#include "text/jinja/expression_parser.h"

#include <algorithm>
#include <charconv>
#include <type_traits>

namespace hunch::text::jinja {
namespace {

using ExpressionKind = Expression::Kind;

// Chains are parsed in loops but make deep trees, so the height needs a check of its own.
void add_operand(Expression& parent, Expression operand) {
  parent.height = std::max(parent.height, operand.height + 1);
  if (parent.height > kMaxExpressionHeight) {
    fail_at(parent.line, fmt::format("an expression nests more than {} deep", kMaxExpressionHeight));
  }
  parent.operands.push_back(std::move(operand));
}

template <class Number>
Number parse_number(const Lexeme& lexeme) {
  Number number = 0;
  const char* begin = lexeme.text.data();
  const char* end = begin + lexeme.text.size();
  std::from_chars_result result = std::from_chars(begin, end, number);
  if constexpr (std::is_integral_v<Number>) {
    if (result.ec == std::errc() && result.ptr != end) {  // it stopped at the letter of 0x, 0o or 0b
      const int letter = begin[1] | 0x20;
      result = std::from_chars(begin + 2, end, number, letter == 'x' ? 16 : letter == 'o' ? 8 : 2);
    }
  }
  if (result.ec != std::errc() || result.ptr != end)
    fail_at(lexeme.line, fmt::format("the number {} is out of range", lexeme.text));
  return number;
}

}  // namespace

Expression ExpressionParser::bare_tuple(Rule element) {
  Expression first = (this->*element)();
  if (!in_.at(",")) return first;
  Expression tuple = node(ExpressionKind::tuple, std::move(first));
  while (in_.skip(",") && !in_.at(")") && !in_.at(Lexeme::Kind::tag_end)) add_operand(tuple, (this->*element)());
  return tuple;
}

Expression ExpressionParser::single_target() {
  const Cursor::Nesting nesting(in_);
  if (in_.skip("(")) {
    Expression inner = target();
    in_.expect(")");
    return inner;
  }
  Expression name = variable(in_.expect_name());
  if (!in_.skip(".")) return name;
  if (!in_.at(Lexeme::Kind::name)) in_.fail_expecting("a name");
  return attribute(std::move(name));
}

Expression ExpressionParser::block_filters(bool starts_bare) {
  Expression result = variable(kCapturedText);
  if (starts_bare) result = filter(std::move(result));
  while (in_.skip("|")) result = filter(std::move(result));
  return result;
}

Expression ExpressionParser::conditional() {
  const Cursor::Nesting nesting(in_);
  Expression result = disjunction();
  while (in_.skip("if")) {
    Expression choice = node(ExpressionKind::conditional, disjunction());
    add_operand(choice, std::move(result));
    add_operand(choice, in_.skip("else") ? conditional() : constant({}));
    result = std::move(choice);
  }
  return result;
}

Expression ExpressionParser::disjunction() {
  Expression result = conjunction();
  while (in_.skip("or")) {
    result = node(ExpressionKind::logical_or, std::move(result));
    add_operand(result, conjunction());
  }
  return result;
}

Expression ExpressionParser::conjunction() {
  Expression result = negation();
  while (in_.skip("and")) {
    result = node(ExpressionKind::logical_and, std::move(result));
    add_operand(result, negation());
  }
  return result;
}

Expression ExpressionParser::negation() {
  if (!in_.skip("not")) return comparison();
  const Cursor::Nesting nesting(in_);
  return node(ExpressionKind::logical_not, negation());
}

Expression ExpressionParser::comparison() {
  using enum Operator;
  const auto comparisons = {equal, not_equal, less, less_equal, greater, greater_equal, in, not_in};
  Expression first = sum();
  std::optional<Operator> op = take_operator(comparisons);
  if (!op) return first;
  Expression chain = node(ExpressionKind::comparison, std::move(first));
  for (; op; op = take_operator(comparisons)) {
    chain.operators.push_back(*op);
    add_operand(chain, sum());
  }
  return chain;
}

Expression ExpressionParser::sum() {
  return left_associative({Operator::add, Operator::subtract}, &ExpressionParser::concatenation);
}

Expression ExpressionParser::concatenation() {
  return left_associative({Operator::concatenate}, &ExpressionParser::product);
}

Expression ExpressionParser::product() {
  using enum Operator;
  return left_associative({multiply, divide, floor_divide, modulo}, &ExpressionParser::power);
}

// Unlike Python's, Jinja's ** groups to the left and binds looser than a sign.
Expression ExpressionParser::power() { return left_associative({Operator::power}, &ExpressionParser::filtered); }

Expression ExpressionParser::filtered() {
  Expression result = signed_value();
  while (true) {
    if (in_.skip("|")) {
      result = filter(std::move(result));
    } else if (in_.skip("(")) {
      result = node(ExpressionKind::call, std::move(result));
      add_arguments(result);
    } else if (in_.skip("is")) {
      result = test(std::move(result));
    } else {
      return result;
    }
  }
}

Expression ExpressionParser::signed_value() {
  const std::optional<Operator> sign = take_operator({Operator::add, Operator::subtract});
  if (!sign) return postfixed();
  const Cursor::Nesting nesting(in_);
  Expression result = node(ExpressionKind::sign, signed_value());
  result.operators = {*sign};
  return result;
}

Expression ExpressionParser::postfixed() {
  Expression result = primary();
  while (true) {
    if (in_.skip(".")) {
      result = attribute(std::move(result));
    } else if (in_.skip("[")) {
      result = subscript(std::move(result));
    } else if (in_.skip("(")) {
      result = node(ExpressionKind::call, std::move(result));
      add_arguments(result);
    } else {
      return result;
    }
  }
}

Expression ExpressionParser::primary() {
  if (in_.skip("[")) return collection(ExpressionKind::list, "]");
  if (in_.skip("{")) return collection(ExpressionKind::dict, "}");
  if (in_.skip("(")) {
    Expression inner = in_.at(")") ? node(ExpressionKind::tuple) : any();
    in_.expect(")");
    return inner;
  }
  if (in_.skip("true") || in_.skip("True")) return constant(Value::boolean(true));
  if (in_.skip("false") || in_.skip("False")) return constant(Value::boolean(false));
  if (in_.skip("none") || in_.skip("None")) return constant(Value::none());
  if (!in_.at(Lexeme::Kind::name)) return literal();
  ++mentions_[in_.peek().text];
  return variable(in_.take().text);
}

Expression ExpressionParser::left_associative(std::initializer_list<Operator> operators, Rule operand) {
  Expression result = (this->*operand)();
  while (const std::optional<Operator> op = take_operator(operators)) {
    result = node(ExpressionKind::binary, std::move(result));
    result.operators = {*op};
    add_operand(result, (this->*operand)());
  }
  return result;
}

std::optional<Operator> ExpressionParser::take_operator(std::initializer_list<Operator> operators) {
  for (const Operator op : operators) {
    if (op == Operator::not_in ? in_.at("in", 1) && in_.skip("not") && in_.skip("in") : in_.skip(spelling(op)))
      return op;
  }
  return std::nullopt;
}

Expression ExpressionParser::filter(Expression input) {
  Expression result = node(ExpressionKind::filter, std::move(input));
  result.name = in_.expect_name();
  if (in_.skip("(")) add_arguments(result);
  return result;
}

Expression ExpressionParser::test(Expression input) {
  const bool negated = in_.skip("not");
  Expression result = node(ExpressionKind::test, std::move(input));
  result.name = in_.expect_name();
  // One argument may follow without brackets, as in `n is divisibleby 3`.
  const bool ends = in_.at(Lexeme::Kind::tag_end) || in_.at("else") || in_.at("or") || in_.at("and") ||
                    (in_.at(Lexeme::Kind::symbol) && !in_.at("[") && !in_.at("{"));
  if (in_.skip("(")) {
    add_arguments(result);
  } else if (!ends) {
    add_operand(result, postfixed());
  }
  if (negated) return node(ExpressionKind::logical_not, std::move(result));
  return result;
}

Expression ExpressionParser::attribute(Expression object) {
  const bool is_index = in_.at(Lexeme::Kind::integer);
  Expression result = node(is_index ? ExpressionKind::item : ExpressionKind::attribute, std::move(object));
  if (is_index) {
    add_operand(result, literal());
  } else {
    result.name = in_.expect_name();
    result.constant = Value::string(result.name);
  }
  return result;
}

Expression ExpressionParser::subscript(Expression object) {
  const auto bound = [&] { return in_.at(":") || in_.at("]") ? constant(Value::none()) : conditional(); };
  Expression result = node(ExpressionKind::item, std::move(object));
  add_operand(result, in_.at(":") ? bound() : conditional());
  if (in_.skip(":")) {
    result.kind = ExpressionKind::slice;
    add_operand(result, bound());
    add_operand(result, in_.skip(":") ? bound() : constant(Value::none()));
  }
  in_.expect("]");
  return result;
}

Expression ExpressionParser::literal() {
  if (in_.at(Lexeme::Kind::integer)) return constant(Value::integer(parse_number<int64_t>(in_.take())));
  if (in_.at(Lexeme::Kind::real)) return constant(Value::real(parse_number<double>(in_.take())));
  if (!in_.at(Lexeme::Kind::string)) in_.fail_expecting("an expression");
  Text text;
  while (in_.at(Lexeme::Kind::string)) text.append(in_.take().text);
  return constant(Value(std::move(text)));
}

Expression ExpressionParser::collection(ExpressionKind kind, std::string_view closer) {
  Expression result = node(kind);
  while (!in_.at(closer)) {
    add_operand(result, conditional());
    if (kind == ExpressionKind::dict) {
      in_.expect(":");
      add_operand(result, conditional());
    }
    if (!in_.skip(",")) break;
  }
  in_.expect(closer);
  return result;
}

void ExpressionParser::add_arguments(Expression& call) {
  while (!in_.at(")")) {
    if (in_.at("=", 1)) {
      const Value name = Value::string(in_.expect_name());
      in_.expect("=");
      add_operand(call, node(ExpressionKind::keyword, conditional()));
      call.operands.back().constant = name;
    } else if (in_.at("*") || in_.at("**")) {
      const ExpressionKind kind =
          in_.take().text == "*" ? ExpressionKind::spread_items : ExpressionKind::spread_keywords;
      add_operand(call, node(kind, conditional()));
    } else {
      add_operand(call, conditional());
    }
    if (!in_.skip(",")) break;
  }
  in_.expect(")");
}

Expression ExpressionParser::variable(std::string_view name) const {
  return {
      .kind = ExpressionKind::variable, .line = in_.line(), .name = std::string(name), .constant = Value::string(name)};
}

Expression ExpressionParser::constant(Value value) const {
  return {.kind = ExpressionKind::constant, .line = in_.line(), .constant = std::move(value)};
}

Expression ExpressionParser::node(ExpressionKind kind) const { return {.kind = kind, .line = in_.line()}; }

Expression ExpressionParser::node(ExpressionKind kind, Expression first_operand) const {
  Expression result = node(kind);
  add_operand(result, std::move(first_operand));
  return result;
}

}  // namespace hunch::text::jinja
