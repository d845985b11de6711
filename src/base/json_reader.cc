#include "base/json_reader.h"

#include <vector>

namespace hunch {

// A scan of the punctuation. The parser's own callback would take time with the square of a list's length.
void check_json_limits(std::string_view text, std::string_view subject, const JsonRules& rules) {
  std::vector<size_t> keys;  // so far, of each open list or object
  size_t values = 1;
  size_t key_comparisons = 0;
  bool has_just_opened = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == ' ' || c == '\n' || c == '\r' || c == '\t') continue;
    const bool opens = c == '[' || c == '{';
    const bool closes = c == ']' || c == '}';
    // Each value but the outermost is the first in its list or object, or follows a comma.
    if (c == ',' || (has_just_opened && !closes)) ++values;
    has_just_opened = opens;

    if (c == '"') {
      for (++i; i < text.size() && text[i] != '"'; ++i) {
        if (text[i] == '\\') ++i;
      }
    } else if (opens) {
      keys.push_back(0);
      if (keys.size() > rules.max_depth)
        fail(rules.error_kind, "{} is nested more than {} deep", subject, rules.max_depth);
    } else if (closes && !keys.empty()) {
      keys.pop_back();
    } else if (c == ':' && !keys.empty()) {
      if (rules.counts_keys_as_values) ++values;
      key_comparisons += keys.back()++;
      if (keys.back() > rules.max_keys)
        fail(rules.error_kind, "{} has more than {} keys in one object", subject, rules.max_keys);
      if (key_comparisons > rules.max_key_comparisons)
        fail(rules.error_kind, "{} has too many objects with very many keys", subject);
    }
    if (values > rules.max_values) fail(rules.error_kind, "{} has more than {} values", subject, rules.max_values);
  }
}

}  // namespace hunch
