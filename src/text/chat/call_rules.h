#pragma once

#include <map>
#include <string>
#include <string_view>

#include "grammar/grammar.h"
#include "text/chat/tool.h"

namespace hunch::text {

// The grammars that a reply's GBNF imports. Each method returns the name of a rule.
class CallRules {
 public:
  explicit CallRules(bool enforces_schemas) : enforces_schemas_(enforces_schemas) {}

  // If not, any arguments will do.
  bool enforces_schemas() const { return enforces_schemas_; }
  const grammar::Grammar::Imports& imports() const { return imports_; }

  std::string add(grammar::Grammar grammar);
  // Any text that ends with its first `marker`.
  std::string through(std::string_view marker);
  // The object of all arguments.
  std::string arguments(const Tool& tool, std::string_view raw_quote = {});
  // The value of one of them.
  std::string value(const Tool& tool, const Parameter& parameter, std::string_view raw_quote = {});

 private:
  std::string compile(const Tool& tool, std::string_view raw_quote, std::string_view part);

  bool enforces_schemas_;
  grammar::Grammar::Imports imports_;
  std::map<std::string, std::string, std::less<>> through_rules_;
  std::string any_object_rule_;
  size_t schema_bytes_ = 0;
};

inline constexpr std::string_view kAnyObjectSchema = R"({"type": "object"})";

}  // namespace hunch::text
