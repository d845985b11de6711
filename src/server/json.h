#pragma once

#include <string>
#include <string_view>

#include "base/ordered_json.h"

namespace hunch::server {

// Keys keep their order, which reaches the prompt through tools and schemas.
using Json = OrderedJson;

// Throws a Refusal for text that is not JSON, or is past a limit on depth or on the number of values or keys.
// Half of a surrogate pair becomes U+FFFD.
Json read_json(std::string_view text, std::string_view what = "the body");
// On one line. Broken UTF-8 becomes U+FFFD.
std::string write_json(const Json& value);

}  // namespace hunch::server
