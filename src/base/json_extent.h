#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>

namespace hunch {

struct JsonExtent {
  int64_t depth = 0;
  int64_t values = 0;
};

// For limits that must hold before parsing, since a parsed value takes many times the memory of its text. The parser's
// own callback would take time with the square of a list's length. The text need not be valid.
inline JsonExtent extent_of_json(std::string_view text) {
  JsonExtent extent;
  int64_t depth = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') in_string = !in_string;
    if (in_string) {
      if (c == '\\') ++i;
      continue;
    }
    const bool opens = c == '[' || c == '{';
    if (c == ']' || c == '}') --depth;
    if (opens) extent.depth = std::max(extent.depth, ++depth);
    if (opens || c == ',') ++extent.values;
  }
  return extent;
}

}  // namespace hunch
