#include "text/chat/call_rules.h"

#include "base/error.h"

namespace hunch::text {
namespace {

using grammar::Grammar;

// A tool's schema counts each time that a part of it is compiled.
constexpr size_t kMaxSchemaBytes = 16 << 20;

}  // namespace

std::string CallRules::add(Grammar grammar) {
  return imports_.emplace(fmt::format("part-{}", imports_.size()), std::move(grammar)).first->first;
}

std::string CallRules::through(std::string_view marker) {
  std::string& rule = through_rules_[std::string(marker)];
  if (rule.empty()) rule = add(Grammar::through(marker));
  return rule;
}

std::string CallRules::arguments(const Tool& tool, std::string_view raw_quote) {
  if (enforces_schemas_) return compile(tool, raw_quote, "");
  if (any_object_rule_.empty())
    any_object_rule_ = add(Grammar::from_json_schema(kAnyObjectSchema, {std::string(raw_quote)}));
  return any_object_rule_;
}

std::string CallRules::value(const Tool& tool, const Parameter& parameter, std::string_view raw_quote) {
  std::string pointer = "/properties/";
  for (const char byte : parameter.name) pointer += byte == '~' ? "~0" : byte == '/' ? "~1" : std::string(1, byte);
  return compile(tool, raw_quote, pointer);
}

std::string CallRules::compile(const Tool& tool, std::string_view raw_quote, std::string_view part) {
  schema_bytes_ += tool.schema.size();
  if (schema_bytes_ > kMaxSchemaBytes)
    fail(ErrorKind::invalid_argument, "a forced call would compile more than {} MiB of schemas", kMaxSchemaBytes >> 20);
  try {
    return add(Grammar::from_json_schema(tool.schema, {std::string(raw_quote)}, part));
  } catch (const Error& error) {
    fail(error.kind(), "a call of '{}' cannot be forced: {}", tool.name, error.what());
  }
}

}  // namespace hunch::text
