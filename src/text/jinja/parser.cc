#include "text/jinja/parser.h"

#include <algorithm>
#include <utility>

#include "text/jinja/expression_parser.h"

namespace hunch::text::jinja {
namespace {

using StatementKind = Statement::Kind;

class StatementParser {
 public:
  explicit StatementParser(std::string_view source) : in_(lex(source)), expressions_(in_) {}

  Block whole_template() {
    Block result = block();
    if (!in_.at(Lexeme::Kind::end)) fail_at(in_.line(), fmt::format("unexpected '{}'", in_.peek().text));
    return result;
  }

 private:
  // Stops at the end of the template, or at the name in a tag that closes or divides a block.
  Block block() {
    const Cursor::Nesting nesting(in_);
    Block result;
    while (!in_.at(Lexeme::Kind::end)) {
      const Lexeme& lexeme = in_.take();
      Statement next = {StatementKind::output, lexeme.line};
      if (lexeme.kind == Lexeme::Kind::text) {
        next.expressions.push_back({.line = lexeme.line, .constant = Value::string(lexeme.text)});
      } else if (lexeme.kind == Lexeme::Kind::output_begin) {
        next.expressions.push_back(expressions_.any());
        in_.expect_tag_end();
      } else if (in_.at("else") || in_.at("elif") || in_.peek().text.starts_with("end")) {
        break;
      } else {
        statement(next);
        in_.expect_tag_end();
      }
      result.push_back(std::move(next));
    }
    return result;
  }

  // Ends the present tag and reads the block after it.
  Block body() {
    in_.skip(":");
    in_.expect_tag_end();
    return block();
  }

  void statement(Statement& result) {
    const std::string& name = in_.expect_name();
    if (name == "if") return choice(result);
    if (name == "for") return loop(result);
    if (name == "set") return assignment(result);
    if (name == "macro") return macro(result);
    if (name == "call") return call(result);
    if (name == "filter") return filter(result);
    if (name == "with") return with(result);
    if (name == "generation") return generation(result);
    if (name == "do" || name == "print") {
      result.kind = name == "do" ? StatementKind::discard : StatementKind::output;
      return result.expressions.push_back(expressions_.any());
    }
    if (name != "break" && name != "continue") {
      fail_at(result.line, fmt::format("the statement '{}' is not supported", name), ErrorKind::unsupported);
    }
    if (!in_loop_) fail_at(result.line, fmt::format("'{}' is outside a loop", name));
    result.kind = name == "break" ? StatementKind::break_loop : StatementKind::continue_loop;
  }

  void choice(Statement& result) {
    result.kind = StatementKind::choice;
    do {
      result.expressions.push_back(expressions_.without_inline_if());
      result.blocks.push_back(body());
    } while (in_.skip("elif"));
    if (in_.skip("else")) result.blocks.push_back(body());
    in_.expect("endif");
  }

  void loop(Statement& result) {
    result.kind = StatementKind::loop;
    result.expressions.push_back(expressions_.target());
    in_.expect("in");
    result.expressions.push_back(expressions_.without_inline_if());
    if (in_.skip("if")) result.expressions.push_back(expressions_.any());
    result.recursive = in_.skip("recursive");
    const bool was_in_loop = std::exchange(in_loop_, true);
    result.blocks.push_back(body());
    in_loop_ = was_in_loop && !result.recursive;
    if (in_.skip("else")) result.blocks.push_back(body());
    in_loop_ = was_in_loop;
    in_.expect("endfor");
  }

  void assignment(Statement& result) {
    result.expressions.push_back(expressions_.target());
    if (in_.skip("=")) {
      result.kind = StatementKind::assignment;
      result.expressions.push_back(expressions_.any());
      return;
    }
    result.expressions.insert(result.expressions.begin(), expressions_.block_filters(false));
    result.kind = StatementKind::capture;
    result.blocks.push_back(body());
    in_.expect("endset");
  }

  void filter(Statement& result) {
    result.kind = StatementKind::capture;
    result.expressions.push_back(expressions_.block_filters(true));
    result.blocks.push_back(body());
    in_.expect("endfilter");
  }

  void with(Statement& result) {
    result.kind = StatementKind::with;
    while (!in_.at(Lexeme::Kind::tag_end)) {
      if (!result.expressions.empty()) in_.expect(",");
      result.expressions.push_back(expressions_.target());
      in_.expect("=");
      result.expressions.push_back(expressions_.single());
    }
    result.blocks.push_back(body());
    in_.expect("endwith");
  }

  void macro(Statement& result) {
    result.kind = StatementKind::macro;
    result.name = in_.expect_name();
    parameters(result.signature);
    macro_body(result);
    in_.expect("endmacro");
  }

  void call(Statement& result) {
    result.kind = StatementKind::call;
    result.name = "caller";
    if (in_.at("(")) parameters(result.signature);
    result.expressions.push_back(expressions_.single());
    if (result.expressions[0].kind != Expression::Kind::call) fail_at(result.line, "'call' needs a call of a macro");
    macro_body(result);
    in_.expect("endcall");
  }

  void parameters(Signature& signature) {
    in_.expect("(");
    while (!in_.at(")")) {
      Parameter& parameter = signature.parameters.emplace_back();
      parameter.name = Value::string(in_.expect_name());
      parameter.fallback.line = in_.line();
      if (in_.skip("=")) parameter.fallback = expressions_.single();
      if (!in_.skip(",")) break;
    }
    in_.expect(")");
  }

  void macro_body(Statement& result) {
    const int varargs = expressions_.mentions("varargs");
    const int kwargs = expressions_.mentions("kwargs");
    const int caller = expressions_.mentions("caller");
    const bool was_in_loop = std::exchange(in_loop_, false);
    result.blocks.push_back(body());
    in_loop_ = was_in_loop;
    Signature& signature = result.signature;
    const auto reads = [&](const std::string& name, int mentions_before) {
      return expressions_.mentions(name) > mentions_before &&
             std::none_of(signature.parameters.begin(), signature.parameters.end(),
                          [&](const Parameter& parameter) { return parameter.name.as_string() == name; });
    };
    signature.reads_varargs = reads("varargs", varargs);
    signature.reads_kwargs = reads("kwargs", kwargs);
    signature.reads_caller = reads("caller", caller);
  }

  // Hugging Face's mark around the text to train on.
  void generation(Statement& result) {
    result.kind = StatementKind::with;
    result.blocks.push_back(body());
    in_.expect("endgeneration");
  }

  Cursor in_;
  ExpressionParser expressions_;
  bool in_loop_ = false;
};

}  // namespace

Block parse(std::string_view source) { return StatementParser(source).whole_template(); }

}  // namespace hunch::text::jinja
