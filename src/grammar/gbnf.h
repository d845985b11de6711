#pragma once

#include <string_view>

#include "grammar/rules.h"

namespace hunch::grammar {

Grammar::Rules compile_gbnf(std::string_view text, const Grammar::Imports& imports);

}  // namespace hunch::grammar
