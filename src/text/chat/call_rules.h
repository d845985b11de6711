#pragma once

#include <map>
#include <string>
#include <string_view>

#include "grammar/grammar.h"
#include "hunch/error.h"
#include "text/chat/tool.h"

namespace hunch::text {

// The grammars that a reply's GBNF imports. Each method returns the name of a rule.
class CallRules {
 public:
  enum class Calls { forced, or_formatted_answer, in_free_text };

  explicit CallRules(Calls calls) : calls_(calls) {}

  // If not, any arguments will do.
  bool enforces_schema(const Tool& tool) const { return calls_ == Calls::forced || tool.is_strict; }
  bool is_in_free_text() const { return calls_ == Calls::in_free_text; }
  const grammar::Grammar::Imports& imports() const { return imports_; }
  const std::string& definitions() const { return definitions_; }

  std::string add(grammar::Grammar grammar);
  // Names a piece of GBNF, so that it can be used in several places.
  std::string define(std::string_view gbnf);
  // Any text that ends with its first `marker`.
  std::string through(std::string_view marker);
  // Any text in which neither marker appears. All calls for one reply give the same `other`.
  std::string without(std::string_view marker, std::string_view other = {});
  // The object of all arguments. All calls for one reply give the same style.
  std::string arguments(const Tool& tool, const grammar::JsonStyle& style = {});
  // The value of one of them, as far as it has one of `types`.
  std::string value(const Tool& tool, const Parameter& parameter, const grammar::JsonStyle& style,
                    uint8_t types = Parameter::kAny);
  // Of any type. All calls for one reply give the same style.
  std::string any_value(const grammar::JsonStyle& style);

  [[noreturn]] void refuse(const Tool& tool, ErrorKind kind, std::string_view reason) const;

 private:
  using RuleNames = std::map<std::string, std::string, std::less<>>;

  std::string compile(const Tool& tool, std::string_view schema, const grammar::JsonStyle& style,
                      std::string_view part);

  Calls calls_;
  grammar::Grammar::Imports imports_;
  RuleNames through_rules_;
  RuleNames without_rules_;
  RuleNames argument_rules_;  // by their schemas
  std::string any_value_rule_;
  std::string definitions_;
  size_t schema_bytes_ = 0;
};

inline constexpr std::string_view kAnyObjectSchema = R"({"type": "object"})";

}  // namespace hunch::text
