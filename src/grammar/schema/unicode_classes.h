#pragma once

#include <optional>
#include <string_view>

#include "grammar/char_set.h"

namespace hunch::grammar {

// What a pattern means by \p{name}: a general category such as L or Lu, or one of a few binary properties.
std::optional<CharSet> find_unicode_class(std::string_view name);
// With the other case of each letter.
CharSet in_both_cases(const CharSet& set);

}  // namespace hunch::grammar
