#pragma once

#include <nlohmann/json.hpp>

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/json_surrogates.h"

// The reader of all untrusted JSON. It checks the limits before it builds anything, since a parsed value takes many
// times the memory of its text.
namespace hunch {

struct JsonRules {
  ErrorKind error_kind = ErrorKind::invalid_argument;
  size_t max_depth = 64;
  size_t max_values = SIZE_MAX;
  bool counts_keys_as_values = false;
  // OrderedJson finds a key by a linear search, so reading an object takes the square of its size.
  size_t max_keys = SIZE_MAX;             // of one object
  size_t max_key_comparisons = SIZE_MAX;  // of all objects together
  bool repairs_surrogates = false;        // half of a surrogate pair becomes U+FFFD, and is no error
};

// Throws if `text` is past a limit. The message starts with `subject`, such as "the body". The text need not be valid.
void check_json_limits(std::string_view text, std::string_view subject, const JsonRules& rules);

// Checks the limits, and returns what `parse` makes of the text. Turns nlohmann's exceptions into Errors.
template <class Parse>
auto parse_json_with(std::string_view text, std::string_view subject, const JsonRules& rules, const Parse& parse) {
  check_json_limits(text, subject, rules);
  std::string repaired;
  try {
    return parse(rules.repairs_surrogates ? without_lone_surrogates(text, repaired) : text);
  } catch (const nlohmann::json::parse_error& error) {
    fail(rules.error_kind, "{} is not valid JSON, at byte {}", subject, error.byte);
  } catch (const nlohmann::json::out_of_range&) {
    fail(rules.error_kind, "{} holds a number that is too large", subject);
  }
}

// Skips a byte order mark. `Json` must be OrderedJson in code that the server runs for a request.
template <class Json>
Json parse_json(std::string_view text, std::string_view subject, const JsonRules& rules) {
  return parse_json_with(text, subject, rules, [](std::string_view checked) { return Json::parse(checked); });
}

// Null where parse_json would throw an Error.
template <class Json>
Json parse_json_or_null(std::string_view text, const JsonRules& rules = {}) {
  try {
    return parse_json<Json>(text, "the text", rules);
  } catch (const Error&) {
    return nullptr;
  }
}

}  // namespace hunch
