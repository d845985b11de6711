#include "server/output_fields.h"

#include <fmt/core.h>

#include "server/unsupported_fields.h"

namespace hunch::server {
namespace {

constexpr Unsupported kUnsupportedGuides[] = {
    {"structural_tag", "use 'tools' or a grammar"},
    {"guided_whitespace_pattern", "use a grammar"},
    {"whitespace_pattern", "use a grammar"},
    {"disable_any_whitespace", "use a grammar"},
    {"disable_additional_properties", "set 'additionalProperties' in the schema"},
};

// As in llama.cpp, an absent or empty schema stands for any object.
OutputFormat format_of_schema(const Field& schema) {
  if (schema.json().empty() && !schema.json().is_array()) return {OutputFormat::Kind::json_object};
  return {OutputFormat::Kind::json_schema, write_json(schema.json())};
}

OutputFormat read_response_format(const Field& format) {
  const std::string type = format["type"].string().value_or("text");
  if (type == "text") return {};
  if (type == "json_object") return format_of_schema(format["schema"]);
  if (type != "json_schema") format["type"].refuse("must be text, json_object or json_schema");
  return format_of_schema(format["schema"] ? format["schema"] : format["json_schema"].required()["schema"]);
}

// vLLM takes a schema as JSON text too.
OutputFormat schema_guide(const Field& schema) {
  return schema.json().is_string() ? OutputFormat{OutputFormat::Kind::json_schema, schema.text()}
                                   : format_of_schema(schema);
}

OutputFormat object_guide(const Field& /*flag*/) { return {OutputFormat::Kind::json_object}; }
OutputFormat grammar_guide(const Field& grammar) { return {OutputFormat::Kind::gbnf, grammar.text()}; }
OutputFormat regex_guide(const Field& pattern) { return {OutputFormat::Kind::regex, pattern.text()}; }

OutputFormat choice_guide(const Field& choices) {
  std::string rule;
  for (const Field& choice : choices.items()) {
    rule += rule.empty() ? "root ::= \"" : " | \"";
    for (const char byte : choice.text()) {
      const bool needs_escape = byte == '"' || byte == '\\' || static_cast<unsigned char>(byte) < ' ';
      rule += needs_escape ? fmt::format("\\x{:02x}", byte) : std::string(1, byte);
    }
    rule += '"';
  }
  if (rule.empty()) choices.refuse("must not be empty");
  return {OutputFormat::Kind::gbnf, std::move(rule)};
}

}  // namespace

OutputFormat read_output_format(const Field& body) {
  const Field structured = body["structured_outputs"];
  refuse_unsupported(body, kUnsupportedGuides);
  refuse_unsupported(structured, kUnsupportedGuides);
  const std::pair<Field, OutputFormat (*)(const Field&)> guides[] = {
      {body["json_schema"], schema_guide},  {body["guided_json"], schema_guide},
      {structured["json"], schema_guide},   {structured["json_object"], object_guide},
      {body["grammar"], grammar_guide},     {body["guided_grammar"], grammar_guide},
      {body["ebnf"], grammar_guide},        {structured["grammar"], grammar_guide},
      {body["guided_regex"], regex_guide},  {body["regex"], regex_guide},
      {structured["regex"], regex_guide},   {body["guided_choice"], choice_guide},
      {structured["choice"], choice_guide},
  };
  OutputFormat format = read_response_format(body["response_format"]);
  for (const auto& [field, read] : guides) {
    if (!field || field.is_empty_string() || field.json() == false) continue;
    OutputFormat other = read(field);
    const bool narrows =
        format.kind == OutputFormat::Kind::json_object && (read == schema_guide || read == object_guide);
    if (format.kind != OutputFormat::Kind::text && !narrows) field.refuse("cannot be combined with another format");
    format = std::move(other);
  }
  return format;
}

}  // namespace hunch::server
