#pragma once

#include <string>
#include <vector>

#include "grammar/char_set.h"
#include "grammar/count.h"

namespace hunch::grammar {

// The syntax tree of a rule of GBNF, or of a regular expression.
struct Expression {
  enum class Kind {
    sequence,
    choice,
    repeat,
    chars,
    // Only in GBNF:
    literal,
    rule,
    // Only in regular expressions:
    start,
    end,
    ahead,
    not_ahead,
    boundary,
    not_boundary,
  };

  Kind kind = Kind::sequence;
  std::vector<Expression> parts;
  Count count;
  CharSet chars;
  std::string text;  // of a literal, or a rule's name
};

inline Expression wrapped(Expression::Kind kind, Expression part, Count count = {}) {
  Expression whole{.kind = kind, .count = count};
  whole.parts.push_back(std::move(part));
  return whole;
}

}  // namespace hunch::grammar
