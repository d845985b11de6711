#pragma once

#include <string_view>

#include "text/jinja/syntax.h"

namespace hunch::text::jinja {

// Throws `bad_file` for broken syntax, and `unsupported` for a statement that the engine lacks.
Block parse(std::string_view source);

}  // namespace hunch::text::jinja
