#pragma once

#include "text/jinja/text.h"

// Python's changes of case, for all of Unicode. They keep origins.
namespace hunch::text::jinja {

enum class Casing {
  lower,
  upper,
  folded,
  swapped,
  capitalized,
  title,        // str.title: a word starts after any character without case
  jinja_title,  // the filter: a word starts after whitespace, a hyphen or an opening bracket
};

Text change_case(const Text& text, Casing casing);

// Whether the text has letters with case, and all are in that case, which is `lower` or `upper`.
bool is_all_in_case(std::string_view text, Casing casing);

}  // namespace hunch::text::jinja
