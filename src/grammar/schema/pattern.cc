#include "grammar/schema/pattern.h"

#include "grammar/cursor.h"
#include "grammar/expression.h"

namespace hunch::grammar {
namespace {

using ExpressionKind = Expression::Kind;

constexpr std::string_view kDigits = "0123456789";

CharSet single(char32_t character) { return {character, character}; }
CharSet line_ends() { return CharSet::of("\n\r") | CharSet(0x2028, 0x2029); }
CharSet word_characters() { return CharSet({{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}}); }
CharSet spaces() {
  CharSet set = line_ends() | CharSet::of(" \t\v\f") | CharSet(0x2000, 0x200a);
  for (const char32_t space : {0xa0, 0x1680, 0x202f, 0x205f, 0x3000, 0xfeff}) set = set | single(space);
  return set;
}

class PatternReader {
 public:
  explicit PatternReader(std::string_view pattern) : cursor_("in the pattern", pattern) {}

  Expression read() {
    Expression whole = read_choice(0);
    if (!cursor_.done()) cursor_.refuse("')' closes nothing");
    return whole;
  }

 private:
  Expression read_choice(int depth) {
    cursor_.check_nesting(depth);
    Expression choice{.kind = ExpressionKind::choice};
    do {
      Expression& sequence = choice.parts.emplace_back();
      while (!cursor_.done() && !cursor_.at_any("|)")) sequence.parts.push_back(read_repeated(depth));
    } while (cursor_.eat("|"));
    return choice;
  }

  // A brace that opens no count is an ordinary character.
  bool at_quantifier() const {
    Cursor ahead = cursor_;
    if (!ahead.eat("{")) return ahead.at_any("*+?");
    if (ahead.at(",")) cursor_.refuse("dialects disagree on '{,n}': write '{0,n}'");
    if (ahead.take_any(kDigits).empty()) return false;
    if (ahead.eat(",")) ahead.take_any(kDigits);
    return ahead.at("}");
  }

  Expression read_repeated(int depth) {
    if (at_quantifier()) cursor_.refuse("there is nothing to repeat");
    Expression atom = read_atom(depth);
    if (!at_quantifier()) return atom;
    const Count count = cursor_.quantifier().value_or(Count{});
    cursor_.eat("?");  // laziness does not change which texts match
    return wrapped(ExpressionKind::repeat, std::move(atom), count);
  }

  Expression read_atom(int depth) {
    if (cursor_.eat("^")) return {.kind = ExpressionKind::start};
    if (cursor_.eat("$")) return {.kind = ExpressionKind::end};
    if (cursor_.eat("(")) return read_group(depth + 1);
    if (cursor_.eat(".")) return {.kind = ExpressionKind::chars, .chars = ~line_ends()};
    if (cursor_.eat("[")) return {.kind = ExpressionKind::chars, .chars = read_class()};
    const std::optional<CharSet> named = read_named_class();
    return {.kind = ExpressionKind::chars, .chars = named ? *named : single(read_character())};
  }

  Expression read_group(int depth) {
    ExpressionKind kind = ExpressionKind::sequence;
    if (cursor_.at("?<=") || cursor_.at("?<!")) cursor_.refuse("lookbehind is not supported");
    if (cursor_.eat("?=")) {
      kind = ExpressionKind::ahead;
    } else if (cursor_.eat("?!")) {
      kind = ExpressionKind::not_ahead;
    } else if (cursor_.eat("?<") || cursor_.eat("?P<")) {
      while (!cursor_.eat(">")) cursor_.character();
    } else if (!cursor_.eat("?:") && cursor_.at("?")) {
      cursor_.refuse("flags and special groups are not supported");
    }
    Expression group = wrapped(kind, read_choice(depth));
    cursor_.expect(")");
    return group;
  }

  CharSet read_class() {
    const bool negated = cursor_.eat("^");
    std::vector<CharSet::Range> ranges;
    while (!cursor_.eat("]")) {
      if (cursor_.at("[:")) cursor_.refuse("POSIX classes are not supported");
      if (const std::optional<CharSet> named = read_named_class()) {
        ranges.insert(ranges.end(), named->ranges().begin(), named->ranges().end());
        continue;
      }
      const char32_t first = read_character();
      const char32_t last = !cursor_.at("-]") && cursor_.eat("-") ? read_character() : first;
      if (last < first) cursor_.refuse("the range runs backwards");
      ranges.push_back({first, last});
    }
    const CharSet set(std::move(ranges));
    return negated ? ~set : set;
  }

  std::optional<CharSet> read_named_class() {
    if (cursor_.eat("\\d")) return CharSet('0', '9');
    if (cursor_.eat("\\D")) return ~CharSet('0', '9');
    if (cursor_.eat("\\w")) return word_characters();
    if (cursor_.eat("\\W")) return ~word_characters();
    if (cursor_.eat("\\s")) return spaces();
    if (cursor_.eat("\\S")) return ~spaces();
    return std::nullopt;
  }

  char32_t read_character() {
    if (!cursor_.eat("\\")) return cursor_.character();
    if (cursor_.eat("x")) return cursor_.hex(2);
    if (cursor_.eat("u")) return read_unicode_escape();
    const char32_t escaped = cursor_.character();
    if (const size_t control = std::u32string_view(U"tnvfr").find(escaped); control != std::u32string_view::npos)
      return '\t' + control;
    if (escaped == '0' && !cursor_.at_any(kDigits)) return 0;
    if (escaped >= 0x80 || is_punctuation(escaped)) return escaped;
    cursor_.refuse(fmt::format("the escape \\{} is not supported", static_cast<char>(escaped)));
  }

  char32_t read_unicode_escape() {
    if (cursor_.eat("{")) {
      const char32_t character = cursor_.hex(std::min<size_t>(cursor_.rest().find('}'), 6));
      cursor_.expect("}");
      return character;
    }
    const char32_t high = cursor_.hex(4);
    if (Cursor ahead = cursor_; high >> 10 == 0xd800 >> 10 && ahead.eat("\\u")) {
      if (const char32_t low = ahead.hex(4); low >> 10 == 0xdc00 >> 10) {
        cursor_ = ahead;
        return 0x10000 + ((high & 0x3ff) << 10 | (low & 0x3ff));
      }
    }
    return high;
  }

  Cursor cursor_;
};

// What is known of the place where an expression begins to match.
enum class Where { at_start, past_start, unknown, in_repetition };

bool is_assertion(const Expression& expression) {
  return expression.kind == ExpressionKind::start || expression.kind == ExpressionKind::end ||
         expression.kind == ExpressionKind::ahead || expression.kind == ExpressionKind::not_ahead;
}

// The texts that begin with a match of the expression and go on with one of `rest`. Assertions look at all that
// follows them, which is why it is passed along.
Term translate(Terms& terms, const Expression& expression, Where where, Term rest) {
  const std::vector<Expression>& parts = expression.parts;
  if (where == Where::in_repetition && is_assertion(expression))
    fail(ErrorKind::invalid_argument, "anchors and lookaheads are not supported within a repetition");
  switch (expression.kind) {
    case ExpressionKind::chars:
      return terms.then(terms.chars(expression.chars), rest);
    case ExpressionKind::start:
      if (where == Where::unknown) fail(ErrorKind::invalid_argument, "'^' is supported only at the start");
      return where == Where::at_start ? rest : kNoText;
    case ExpressionKind::end:
      return terms.nullable(rest) ? kEmptyText : kNoText;
    case ExpressionKind::ahead:
      return terms.all_of({translate(terms, parts[0], where, kAnyText), rest});
    case ExpressionKind::not_ahead:
      return terms.all_of({terms.all_but(translate(terms, parts[0], where, kAnyText)), rest});
    case ExpressionKind::repeat:
      if (expression.count == Count{0, 1}) return terms.any_of({translate(terms, parts[0], where, rest), rest});
      return terms.then(terms.repeat(translate(terms, parts[0], Where::in_repetition, kEmptyText), expression.count),
                        rest);
    case ExpressionKind::choice: {
      std::vector<Term> choices;
      choices.reserve(parts.size());
      for (const Expression& part : parts) choices.push_back(translate(terms, part, where, rest));
      return terms.any_of(choices);
    }
    default: {
      size_t first_reader = 0;
      while (first_reader < parts.size() && is_assertion(parts[first_reader])) ++first_reader;
      for (size_t i = parts.size(); i-- > 0;)
        rest = translate(terms, parts[i], where == Where::at_start && i > first_reader ? Where::unknown : where, rest);
      return rest;
    }
  }
}

}  // namespace

Term pattern_term(Terms& terms, std::string_view pattern) {
  if (pattern.size() > kMaxPatternBytes)
    fail(ErrorKind::invalid_argument, "it is longer than the limit of {} bytes", kMaxPatternBytes);
  const Expression expression = PatternReader(pattern).read();
  const Term at_start = translate(terms, expression, Where::at_start, kAnyText);
  const Term later = translate(terms, expression, Where::past_start, kAnyText);
  if (at_start == later) return terms.then(kAnyText, later);
  return terms.any_of({at_start, terms.then(terms.of_length({1, kUnbounded}), later)});
}

}  // namespace hunch::grammar
