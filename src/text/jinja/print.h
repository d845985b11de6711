#pragma once

#include <optional>

#include "text/jinja/value.h"

// Values as text, byte for byte as Python writes them. Strings keep their origins.
namespace hunch::text::jinja {

// Appends Python's str(value).
void print(const Value& value, Text& out);
Text to_text(const Value& value);
// Like to_text, but a string stays as it is, safe or not.
Value to_string(const Value& value);
Text to_repr(const Value& value);

// The options of Python's json.dumps.
struct JsonStyle {
  bool ensure_ascii = false;
  bool sort_keys = false;
  std::optional<Text> indent;
  Text item_separator;
  Text key_separator;
};

// Throws for a value that JSON cannot hold, such as undefined.
void print_json(const Value& value, const JsonStyle& style, Text& out);

}  // namespace hunch::text::jinja
