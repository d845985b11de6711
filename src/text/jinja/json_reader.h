#pragma once

#include <string_view>

#include "text/jinja/value.h"

namespace hunch::text::jinja {

// Reads untrusted JSON, keeping the order of keys. Every string and key gets `origin`. Throws `invalid_argument`, with
// `subject` in the message, for broken JSON or past the limits on size and nesting.
Value read_json(std::string_view json, Origin origin, std::string_view subject);

}  // namespace hunch::text::jinja
