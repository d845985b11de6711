#include "text/chat/call_rules.h"

#include "base/error.h"
#include "text/chat/json_copier.h"

namespace hunch::text {
namespace {

using grammar::Grammar;
using grammar::JsonStyle;

// A tool's schema counts each time that a part of it is compiled.
constexpr size_t kMaxSchemaBytes = 16 << 20;

std::string schema_of_types(uint8_t types) {
  std::string names;
  // In the order of their bits.
  for (const char* name : {"string", "number", "boolean", "null", "array", "object"}) {
    if ((types & 1) != 0) names += fmt::format(R"({}"{}")", names.empty() ? "" : ", ", name);
    types >>= 1;
  }
  return fmt::format(R"({{"type": [{}]}})", names);
}

}  // namespace

std::string CallRules::add(Grammar grammar) {
  return imports_.emplace(fmt::format("part-{}", imports_.size()), std::move(grammar)).first->first;
}

std::string CallRules::define(std::string_view gbnf) {
  std::string name = fmt::format("piece-{}", definitions_.size());
  definitions_ += fmt::format("{} ::= {}\n", name, gbnf);
  return name;
}

std::string CallRules::any_value(const JsonStyle& style) {
  if (any_value_rule_.empty()) any_value_rule_ = add(Grammar::from_json_schema("{}", style));
  return any_value_rule_;
}

std::string CallRules::through(std::string_view marker) {
  std::string& rule = through_rules_[std::string(marker)];
  if (rule.empty()) rule = add(Grammar::through(marker));
  return rule;
}

std::string CallRules::without(std::string_view marker, std::string_view other) {
  std::string& rule = without_rules_[std::string(marker)];
  const Grammar::Phrase both = {{std::string(marker), std::string(other)}};
  if (rule.empty()) rule = add(other.empty() ? Grammar::without(marker) : Grammar::without({&both, 1}));
  return rule;
}

std::string CallRules::arguments(const Tool& tool, const JsonStyle& style) {
  const std::string_view schema = enforces_schema(tool) ? std::string_view(tool.schema) : kAnyObjectSchema;
  std::string& rule = argument_rules_[std::string(schema)];
  if (rule.empty()) rule = compile(tool, schema, style, "");
  return rule;
}

// The value's schemas may be anywhere in the tool's, so one more member joins them.
std::string CallRules::value(const Tool& tool, const Parameter& parameter, const JsonStyle& style, uint8_t types) {
  std::string references = types == Parameter::kAny ? "" : schema_of_types(types);
  for (const std::string& place : parameter.places) {
    references += references.empty() ? R"({"$ref": ")" : R"(, {"$ref": ")";
    for (const char byte : json_escaped(place)) references += byte == '%' ? "%25" : std::string(1, byte);
    references += "\"}";
  }
  const std::string joined = fmt::format(R"({{"x-value": {{"allOf": [{}]}}, {})", references, tool.schema.substr(1));
  return compile(tool, joined, style, "/x-value");
}

std::string CallRules::compile(const Tool& tool, std::string_view schema, const JsonStyle& style,
                               std::string_view part) {
  schema_bytes_ += schema.size();
  if (schema_bytes_ > kMaxSchemaBytes)
    fail(ErrorKind::invalid_argument, "the tools would compile more than {} MiB of schemas", kMaxSchemaBytes >> 20);
  try {
    return add(Grammar::from_json_schema(schema, style, part));
  } catch (const Error& error) {
    refuse(tool, error.kind(), error.what());
  }
}

void CallRules::refuse(const Tool& tool, ErrorKind kind, std::string_view reason) const {
  fail(kind, "a call of '{}' cannot be {}: {}", tool.name, calls_ == Calls::forced ? "forced" : "strict", reason);
}

}  // namespace hunch::text
