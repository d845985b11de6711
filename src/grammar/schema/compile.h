#pragma once

#include <string_view>

#include "grammar/rules.h"

namespace hunch::grammar {

Grammar::Rules compile_schema(std::string_view document, const JsonStyle& style, std::string_view part);

}  // namespace hunch::grammar
