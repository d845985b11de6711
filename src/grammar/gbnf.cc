#include "grammar/gbnf.h"

#include <map>

#include "base/utf8.h"
#include "grammar/builder.h"
#include "grammar/cursor.h"
#include "grammar/expression.h"
#include "grammar/limits.h"

namespace hunch::grammar {
namespace {

using ExpressionKind = Expression::Kind;

constexpr std::string_view kNameBytes = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_";

void skip_space(Cursor& cursor) {
  for (cursor.take_any(" \t\r\n"); cursor.at("#"); cursor.take_any(" \t\r\n")) cursor.skip_line();
}

// A rule ends where the next begins, so it may be broken into lines anywhere.
bool at_definition(Cursor cursor) {
  cursor.take_any(kNameBytes);
  skip_space(cursor);
  return cursor.at("::=");
}

class GbnfCompiler {
 public:
  GbnfCompiler(std::string_view text, const Grammar::Imports& imports)
      : cursor_("the grammar", text), imports_(imports) {}

  Grammar::Rules compile() && {
    for (skip_space(cursor_); !cursor_.done();) read_definition();
    if (!rules_.contains("root")) fail(ErrorKind::invalid_argument, "the grammar has no rule named 'root'");
    for (const auto& [name, rule] : rules_) {
      if (rule.defined) continue;
      const auto imported = imports_.find(name);
      if (imported == imports_.end()) rule.first_use.refuse(fmt::format("the rule '{}' is not defined", name));
      builder_.define(rule.node, builder_.import(imported->second.rules()));
    }
    return std::move(builder_).finish(rules_.at("root").node);
  }

 private:
  struct Rule {
    NodeId node;
    Cursor first_use;
    bool defined = false;
  };

  Rule& read_name() {
    const Cursor start = cursor_;
    name_ = cursor_.take_any(kNameBytes);
    if (name_.empty()) cursor_.refuse("expected the name of a rule");
    auto found = rules_.find(name_);
    if (found == rules_.end()) found = rules_.emplace(name_, Rule{builder_.declare(), start}).first;
    return found->second;
  }

  void read_definition() {
    Rule& rule = read_name();
    if (rule.defined || imports_.contains(name_)) cursor_.refuse(fmt::format("the rule '{}' is defined twice", name_));
    rule.defined = true;
    skip_space(cursor_);
    cursor_.expect("::=");
    parts_ = 0;
    builder_.define(rule.node, emit(read_choice(0), kReturn));
  }

  void count_part() {
    if (++parts_ > kMaxRuleParts) cursor_.refuse(fmt::format("the rule has more than {} parts", kMaxRuleParts));
  }

  Expression read_choice(int depth) {
    cursor_.check_nesting(depth);
    Expression choice{.kind = ExpressionKind::choice};
    do {
      choice.parts.push_back(read_sequence(depth));
    } while (cursor_.eat("|"));
    return choice;
  }

  Expression read_sequence(int depth) {
    Expression sequence;
    count_part();
    for (skip_space(cursor_); !cursor_.done() && !cursor_.at_any("|)") && !at_definition(cursor_);) {
      count_part();
      Expression part = read_atom(depth);
      skip_space(cursor_);
      for (int stacked = 1; const std::optional<Count> count = cursor_.quantifier(); ++stacked) {
        if (stacked > 4) cursor_.refuse("more than 4 repetition marks in a row");
        count_part();
        part = wrapped(ExpressionKind::repeat, std::move(part), *count);
        skip_space(cursor_);
      }
      sequence.parts.push_back(std::move(part));
    }
    return sequence;
  }

  Expression read_atom(int depth) {
    if (cursor_.eat("\"")) return {.kind = ExpressionKind::literal, .text = read_literal()};
    if (cursor_.eat("[")) return {.kind = ExpressionKind::chars, .chars = read_class()};
    if (cursor_.eat(".")) return {.kind = ExpressionKind::chars, .chars = CharSet::all()};
    if (cursor_.eat("(")) {
      Expression group = read_choice(depth + 1);
      cursor_.expect(")");
      return group;
    }
    if (cursor_.at("<") || cursor_.at("!<")) cursor_.refuse("token references, such as <think>, are not supported");
    if (!cursor_.at_any(kNameBytes)) cursor_.refuse("expected a literal, a character class, a group or a rule");
    read_name();
    return {.kind = ExpressionKind::rule, .text = std::string(name_)};
  }

  std::string read_literal() {
    std::string text;
    while (!cursor_.eat("\"")) {
      const char32_t character = read_character();
      if (character >= 0xd800 && character <= 0xdfff) cursor_.refuse("a surrogate is not a character");
      utf8::append(text, character);
    }
    return text;
  }

  CharSet read_class() {
    const bool negated = cursor_.eat("^");
    std::vector<CharSet::Range> ranges;
    while (!cursor_.eat("]")) {
      const char32_t first = read_character();
      const char32_t last = !cursor_.at("-]") && cursor_.eat("-") ? read_character() : first;
      if (last < first) cursor_.refuse("the range runs backwards");
      ranges.push_back({first, last});
    }
    const CharSet set(std::move(ranges));
    return negated ? ~set : set;
  }

  char32_t read_character() {
    if (!cursor_.eat("\\")) return cursor_.character();
    if (cursor_.eat("n")) return '\n';
    if (cursor_.eat("r")) return '\r';
    if (cursor_.eat("t")) return '\t';
    if (cursor_.eat("x")) return cursor_.hex(2);
    if (cursor_.eat("u")) return cursor_.hex(4);
    if (cursor_.eat("U")) return cursor_.hex(8);
    const char32_t escaped = cursor_.character();
    if (!is_punctuation(escaped)) cursor_.refuse("unknown escape");
    return escaped;
  }

  NodeId emit(const Expression& expression, NodeId next) {
    switch (expression.kind) {
      case ExpressionKind::literal:
        return builder_.literal(expression.text, next);
      case ExpressionKind::chars:
        return builder_.chars(expression.chars, next);
      case ExpressionKind::rule:
        return builder_.call(rules_.at(expression.text).node, next);
      case ExpressionKind::repeat:
        return emit_repeat(expression.parts[0], expression.count, next);
      case ExpressionKind::choice: {
        NodeId any = kDead;
        for (const Expression& part : expression.parts) any = builder_.either(any, emit(part, next));
        return any;
      }
      default:
        for (size_t i = expression.parts.size(); i-- > 0;) next = emit(expression.parts[i], next);
        return next;
    }
  }

  NodeId emit_repeat(const Expression& part, Count count, NodeId next) {
    if (count == Count{0, 1}) return builder_.either(emit(part, next), next);
    if (count.min > 1 || count.max != kUnbounded) return builder_.repeat(emit(part, kReturn), count, next);
    const NodeId loop = builder_.declare();
    const NodeId once = emit(part, loop);
    builder_.define(loop, builder_.either(once, next));
    return count.min == 0 ? loop : once;
  }

  Cursor cursor_;
  const Grammar::Imports& imports_;
  Builder builder_;
  std::map<std::string_view, Rule> rules_;
  std::string_view name_;  // the latest that was read
  size_t parts_ = 0;       // of the rule that is being read
};

}  // namespace

Grammar::Rules compile_gbnf(std::string_view text, const Grammar::Imports& imports) {
  if (text.size() > kMaxSourceBytes)
    fail(ErrorKind::invalid_argument, "the grammar is longer than the limit of {} bytes", kMaxSourceBytes);
  return GbnfCompiler(text, imports).compile();
}

std::string gbnf_literal(std::string_view text) {
  std::string literal = "\"";
  for (const char byte : text) {
    if (byte == '"' || byte == '\\') literal += '\\';
    literal += static_cast<uint8_t>(byte) < 0x20 ? fmt::format("\\x{:02x}", int{byte}) : std::string(1, byte);
  }
  return literal + '"';
}

}  // namespace hunch::grammar
