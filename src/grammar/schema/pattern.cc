#include "grammar/schema/pattern.h"

#include <utility>

#include "grammar/cursor.h"
#include "grammar/expression.h"
#include "grammar/schema/unicode_classes.h"

namespace hunch::grammar {
namespace {

using ExpressionKind = Expression::Kind;

constexpr std::string_view kDigits = "0123456789";
constexpr size_t kStepsPerCaseFolding = 500;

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
  PatternReader(std::string_view pattern, CompileBudget& budget)
      : cursor_("in the pattern", pattern), budget_(budget) {}

  Expression read() {
    read_flags();
    Expression whole = read_choice(0);
    if (!cursor_.done()) cursor_.refuse("')' closes nothing");
    return whole;
  }

 private:
  // Pydantic's patterns are Rust's or Python's, whose flags stand at the start.
  void read_flags() {
    Cursor ahead = cursor_;
    const std::string_view flags = ahead.eat("(?") ? ahead.take_any("isu") : "";
    if (flags.empty() || !ahead.eat(")")) return;
    cursor_ = ahead;
    ignores_case_ = flags.find('i') != std::string_view::npos;
    dot_is_any_ = flags.find('s') != std::string_view::npos;
  }

  CharSet cased(const CharSet& set) {
    if (!ignores_case_) return set;
    budget_.spend(kStepsPerCaseFolding);
    return in_both_cases(set);
  }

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
    if (cursor_.eat("^") || cursor_.eat("\\A")) return {.kind = ExpressionKind::start};
    if (cursor_.eat("$") || cursor_.eat("\\z") || cursor_.eat("\\Z")) return {.kind = ExpressionKind::end};
    if (cursor_.eat("\\b")) return {.kind = ExpressionKind::boundary};
    if (cursor_.eat("\\B")) return {.kind = ExpressionKind::not_boundary};
    if (cursor_.eat("(")) return read_group(depth + 1);
    if (cursor_.eat(".")) return {.kind = ExpressionKind::chars, .chars = dot_is_any_ ? CharSet::all() : ~line_ends()};
    if (cursor_.eat("[")) return {.kind = ExpressionKind::chars, .chars = read_class()};
    const std::optional<CharSet> named = read_named_class();
    return {.kind = ExpressionKind::chars, .chars = named ? *named : cased(single(read_character()))};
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
    const CharSet set = cased(CharSet(std::move(ranges)));
    return negated ? ~set : set;
  }

  std::optional<CharSet> read_named_class() {
    if (cursor_.eat("\\d")) return CharSet('0', '9');
    if (cursor_.eat("\\D")) return ~CharSet('0', '9');
    if (cursor_.eat("\\w")) return word_characters();
    if (cursor_.eat("\\W")) return ~word_characters();
    if (cursor_.eat("\\s")) return spaces();
    if (cursor_.eat("\\S")) return ~spaces();
    if (cursor_.eat("\\p")) return read_unicode_class();
    if (cursor_.eat("\\P")) return ~read_unicode_class();
    return std::nullopt;
  }

  CharSet read_unicode_class() {
    const bool has_braces = cursor_.eat("{");
    const std::string_view name = cursor_.rest().substr(0, has_braces ? cursor_.rest().find('}') : 1);
    const std::optional<CharSet> set = find_unicode_class(name);
    if (!set) cursor_.refuse("of Unicode's properties, only general categories such as \\p{L} are supported");
    cursor_.expect(name);
    if (has_braces) cursor_.expect("}");
    budget_.spend(set->ranges().size());
    return cased(*set);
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
  CompileBudget& budget_;
  bool ignores_case_ = false;
  bool dot_is_any_ = false;
};

// What is known of the place where an expression begins to match.
enum class Where { at_start, past_start, unknown, in_repetition };

bool is_assertion(const Expression& expression) {
  return expression.kind == ExpressionKind::start || expression.kind == ExpressionKind::end ||
         expression.kind == ExpressionKind::ahead || expression.kind == ExpressionKind::not_ahead ||
         expression.kind == ExpressionKind::boundary || expression.kind == ExpressionKind::not_boundary;
}

// The texts that may follow, by the character before them. Only a word boundary makes the two differ.
struct Following {
  Term after_word;
  Term after_other;  // or at the start
};

Following always(Term term) { return {term, term}; }

// A text of `head`, which depends on nothing around it, and then `rest`.
Following followed(Terms& terms, Term head, Following rest) {
  if (rest.after_word == rest.after_other) return always(terms.then(head, rest.after_word));
  const auto ending_in = [&](const CharSet& last, Term tail) {
    return terms.then(terms.all_of({head, terms.then(kAnyText, terms.chars(last))}), tail);
  };
  const Term some =
      terms.any_of({ending_in(word_characters(), rest.after_word), ending_in(~word_characters(), rest.after_other)});
  if (!terms.nullable(head)) return always(some);
  return {terms.any_of({some, rest.after_word}), terms.any_of({some, rest.after_other})};
}

// The texts that begin with a match of the expression and go on with one of `rest`. Assertions look at all that
// follows them, which is why it is passed along.
Following translate(Terms& terms, const Expression& expression, Where where, Following rest) {
  const std::vector<Expression>& parts = expression.parts;
  if (where == Where::in_repetition && is_assertion(expression))
    fail(ErrorKind::invalid_argument, "anchors and lookaheads are not supported within a repetition");
  const auto only_if = [&](Following ahead, bool is_wanted) {
    const auto restricted = [&](Term next, Term texts) {
      return terms.all_of({is_wanted ? next : terms.all_but(next), texts});
    };
    return Following{restricted(ahead.after_word, rest.after_word), restricted(ahead.after_other, rest.after_other)};
  };
  switch (expression.kind) {
    case ExpressionKind::chars:
      return followed(terms, terms.chars(expression.chars), rest);
    case ExpressionKind::start:
      if (where == Where::unknown) fail(ErrorKind::invalid_argument, "'^' is supported only at the start");
      return always(where == Where::at_start ? rest.after_other : kNoText);
    case ExpressionKind::end:
      return {terms.nullable(rest.after_word) ? kEmptyText : kNoText,
              terms.nullable(rest.after_other) ? kEmptyText : kNoText};
    case ExpressionKind::ahead:
    case ExpressionKind::not_ahead:
      return only_if(translate(terms, parts[0], where, always(kAnyText)), expression.kind == ExpressionKind::ahead);
    case ExpressionKind::boundary:
    case ExpressionKind::not_boundary: {
      const Term word = terms.then(terms.chars(word_characters()), kAnyText);
      return only_if({terms.all_but(word), word}, expression.kind == ExpressionKind::boundary);
    }
    case ExpressionKind::repeat: {
      if (expression.count == Count{0, 1}) {
        const Following once = translate(terms, parts[0], where, rest);
        return {terms.any_of({once.after_word, rest.after_word}), terms.any_of({once.after_other, rest.after_other})};
      }
      const Term once = translate(terms, parts[0], Where::in_repetition, always(kEmptyText)).after_other;
      return followed(terms, terms.repeat(once, expression.count), rest);
    }
    case ExpressionKind::choice: {
      std::vector<Term> after_word, after_other;
      for (const Expression& part : parts) {
        const Following choice = translate(terms, part, where, rest);
        after_word.push_back(choice.after_word);
        after_other.push_back(choice.after_other);
      }
      return {terms.any_of(after_word), terms.any_of(after_other)};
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

void move_length_bounds(Expression& whole, Count& length) {
  if (whole.parts.size() != 1) return;
  std::vector<Expression>& steps = whole.parts[0].parts;
  if (steps.empty() || steps[0].kind != ExpressionKind::start) return;
  for (size_t i = 1; i < steps.size() && is_assertion(steps[i]); ++i) {
    if (steps[i].kind != ExpressionKind::ahead || steps[i].parts[0].parts.size() != 1) continue;
    // A run of characters, perhaps one optional character, and the end.
    std::vector<Expression>& parts = steps[i].parts[0].parts[0].parts;
    const auto is_run = [&](size_t at) {
      return parts[at].kind == ExpressionKind::repeat && parts[at].parts[0].kind == ExpressionKind::chars;
    };
    const bool fits = parts.size() == 2 || (parts.size() == 3 && is_run(1) && parts[1].count == Count{0, 1});
    if (!fits || !is_run(0) || parts.back().kind != ExpressionKind::end) continue;
    length = length & Count{0, std::exchange(parts[0].count.max, kUnbounded)};
  }
}

}  // namespace

Term pattern_term(Terms& terms, std::string_view pattern, Count* length) {
  if (pattern.size() > kMaxPatternBytes)
    fail(ErrorKind::invalid_argument, "it is longer than the limit of {} bytes", kMaxPatternBytes);
  return format_term(terms, pattern, length);
}

Term format_term(Terms& terms, std::string_view pattern, Count* length) {
  Expression expression = PatternReader(pattern, terms.budget()).read();
  if (length) move_length_bounds(expression, *length);
  const Term at_start = translate(terms, expression, Where::at_start, always(kAnyText)).after_other;
  const Following later = translate(terms, expression, Where::past_start, always(kAnyText));
  if (at_start == later.after_other) return followed(terms, kAnyText, later).after_other;
  return terms.any_of({at_start, followed(terms, terms.of_length({1, kUnbounded}), later).after_other});
}

}  // namespace hunch::grammar
