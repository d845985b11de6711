#pragma once

#include <nlohmann/json.hpp>

#include <string>
#include <string_view>

namespace hunch::server {

// Keys keep their order, which reaches the prompt through tools and schemas.
using Json = nlohmann::ordered_json;

// Throws a Refusal for text that is not JSON, or is past a limit on depth or on the number of values or keys.
Json read_json(std::string_view text, std::string_view what = "the body");
// On one line. Broken UTF-8 becomes U+FFFD.
std::string write_json(const Json& value);

}  // namespace hunch::server
