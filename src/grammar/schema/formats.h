#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "grammar/count.h"

namespace hunch::grammar {

// The usual forms of a format of strings. Each is valid, though not every valid string is among them.
struct StringFormat {
  std::string pattern;
  uint32_t max_length = kUnbounded;
};

std::optional<StringFormat> find_format(std::string_view name);

}  // namespace hunch::grammar
