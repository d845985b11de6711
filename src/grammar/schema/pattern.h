#pragma once

#include <string_view>

#include "grammar/terms.h"

namespace hunch::grammar {

// The texts in which a regular expression of ECMAScript finds a match. Throws for what it cannot enforce.
// A lookahead that only bounds the whole length, as in ^(?=.{1,253}$), moves to `length` if that is given: a counter
// enforces it there, while here it would multiply the states.
Term pattern_term(Terms& terms, std::string_view pattern, Count* length = nullptr);
// The same for the pattern of a format, which is trusted and may be longer.
Term format_term(Terms& terms, std::string_view pattern, Count* length = nullptr);

}  // namespace hunch::grammar
