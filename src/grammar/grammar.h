#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace hunch::grammar {

// How JSON's values are written, for models whose tool calls have a dialect of it.
struct JsonStyle {
  // Empty for JSON itself. Otherwise strings stand between two of these with no escapes, keys are bare, and there is no
  // space between the parts.
  std::string raw_quote;
  std::string raw_opening;     // if not empty, opens a string in place of `raw_quote`
  bool allows_python = false;  // beside JSON itself: True, False, None, single quotes and raw line ends in strings
};

// A set of texts. Immutable, thread-safe and cheap to copy. Sources are untrusted: the factories throw an error that
// names the faulty place, the limit, or the keyword that is not enforced.
class Grammar {
 public:
  using Imports = std::map<std::string, Grammar, std::less<>>;
  // One text of each list, in a row.
  using Phrase = std::vector<std::vector<std::string>>;

  // llama.cpp's notation. The text may use each import's name as a rule.
  static Grammar from_gbnf(std::string_view text, const Imports& imports = {});
  // The values of the schema at the JSON pointer `part` of the document, against whose root references resolve.
  static Grammar from_json_schema(std::string_view document, const JsonStyle& style = {}, std::string_view part = "");
  // The texts that a regular expression matches as a whole, in the syntax of a schema's `pattern`.
  static Grammar from_regex(std::string_view pattern);
  // Any text, the empty one too, in which `marker` does not appear.
  static Grammar without(std::string_view marker);
  // The same for several markers, each of which may have many spellings.
  static Grammar without(std::span<const Phrase> phrases);
  // Any text that ends with its first `marker`.
  static Grammar through(std::string_view marker);

  bool matches(std::string_view text) const;

  struct Rules;  // internal
  const Rules& rules() const { return *rules_; }

 private:
  explicit Grammar(std::shared_ptr<const Rules> rules) : rules_(std::move(rules)) {}

  std::shared_ptr<const Rules> rules_;
};

// `text` as a literal of GBNF, with its quotes.
std::string gbnf_literal(std::string_view text);

}  // namespace hunch::grammar
