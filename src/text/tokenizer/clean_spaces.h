#pragma once

#include <string>
#include <string_view>

namespace hunch::text {

// Undoes the spaces that old corpora put before punctuation and contractions, as llama.cpp does for some vocabularies.
std::string clean_spaces(std::string_view text);

}  // namespace hunch::text
