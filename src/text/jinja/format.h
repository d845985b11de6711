#pragma once

#include "text/jinja/value.h"

// Python's two kinds of string formatting. A safe pattern escapes what is put into it, and gives a safe result.
namespace hunch::text::jinja {

// pattern % values
Value format_with_percent(const Value& pattern, const Value& values);
// pattern.format(arguments)
Value format_with_braces(const Value& pattern, const Arguments& arguments);

}  // namespace hunch::text::jinja
