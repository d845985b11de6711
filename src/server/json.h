#pragma once

#include <string>
#include <string_view>

#include "base/json_reader.h"
#include "base/ordered_json.h"

namespace hunch::server {

// Keys keep their order, which reaches the prompt through tools and schemas.
using Json = OrderedJson;

inline constexpr JsonRules kRequestJsonRules{.max_depth = 96,
                                             .max_values = 4'000'000,
                                             .max_keys = 10'000,
                                             .max_key_comparisons = 50'000'000,  // those of the widest object
                                             .repairs_surrogates = true};

// Throws a Refusal for text that is not JSON, or that breaks those rules.
Json read_json(std::string_view text, std::string_view what = "the body");
// On one line. Broken UTF-8 becomes U+FFFD.
std::string write_json(const Json& value);
// The shortest JSON number that gives these bits back, whether it is read as a float or through a double.
void append_float(float value, std::string& text);

}  // namespace hunch::server
