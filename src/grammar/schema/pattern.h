#pragma once

#include <string_view>

#include "grammar/terms.h"

namespace hunch::grammar {

// The texts in which a regular expression of ECMAScript finds a match. Throws for what it cannot enforce.
Term pattern_term(Terms& terms, std::string_view pattern);

}  // namespace hunch::grammar
