#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "text/chat/call_rules.h"

// GBNF for the formats that write a call's parameters one by one.
namespace hunch::text {

struct ParameterSyntax {
  std::string_view name_ends;  // the characters that a name cannot have
  std::string_view separator;  // in GBNF, or empty
  std::function<std::string(const Parameter&)> declared;
  std::function<std::string()> any;  // for a tool whose schema is not enforced
};

// In the schema's order. Throws for a schema that cannot be followed in this way.
std::string parameters_rule(const Tool& tool, const ParameterSyntax& syntax, CallRules& rules);

// Of a value that is text without quotes or escapes, or else JSON.
struct BareValueSyntax {
  std::string text_opening;
  std::string json_opening;  // if it is the same, the schema alone tells the two apart
  std::string closing;
  grammar::JsonStyle json;
  std::function<std::string()> free_text;  // with its opening and its closing
};

std::string bare_value_rule(const Tool& tool, const Parameter& parameter, const BareValueSyntax& syntax,
                            CallRules& rules);

}  // namespace hunch::text
