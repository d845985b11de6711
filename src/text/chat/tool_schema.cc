#include "text/chat/tool_schema.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <map>
#include <optional>

#include "grammar/schema/document.h"
#include "text/chat/fields.h"

namespace hunch::text {
namespace {

using grammar::Json;
using grammar::SchemaId;
using enum Parameter::Type;

constexpr std::string_view kAnnotations[] = {"description", "title",    "default", "examples",
                                             "deprecated",  "$comment", "$schema", "$id",
                                             "definitions", "$defs",    "strict",  "discriminator"};
constexpr int kMaxSchemaDepth = 16;       // references may form a cycle
constexpr int kMaxSchemasAValue = 1024;   // or a tree with many leaves
constexpr size_t kMaxAlternatives = 256;  // each anyOf multiplies them

bool is_annotation(std::string_view keyword) {
  return std::ranges::count(kAnnotations, keyword) > 0 || keyword.starts_with("x-");
}

// With Python's and Gemini's names, which tools written by hand often have.
uint8_t type_named(const Json& name) {
  static constexpr std::pair<std::string_view, uint8_t> kTypes[] = {
      {"string", kString}, {"str", kString},   {"number", kNumber},   {"integer", kNumber}, {"int", kNumber},
      {"float", kNumber},  {"bool", kBoolean}, {"boolean", kBoolean}, {"null", kNull},      {"array", kArray},
      {"list", kArray},    {"dict", kObject},  {"object", kObject}};
  const auto is_same = [](char given, char lower) { return (given | 0x20) == lower; };
  for (const auto& [spelling, type] : kTypes) {
    if (name.is_string() && std::ranges::equal(name.get_ref<const std::string&>(), spelling, is_same)) return type;
  }
  return kAny;
}

uint8_t type_of(const Json& value) {
  if (value.is_string()) return kString;
  if (value.is_null()) return kNull;
  if (value.is_boolean()) return kBoolean;
  if (value.is_number()) return kNumber;
  return value.is_array() ? kArray : kObject;
}

// A lone value counts as a list of one.
template <typename TypeOf>
uint8_t types_of_items(const Json& list, const TypeOf& type_of_item) {
  uint8_t types = 0;
  for (const Json& item : list) types |= type_of_item(item);
  return types;
}

// Finds a tool's parameters and their types, wherever its schema states them.
class ParameterFinder {
 public:
  ParameterFinder(Tool& tool, grammar::CompileBudget& budget)
      : tool_(tool), budget_(budget), document_(tool.schema, budget) {}

  void describe() {
    tool_.alternatives = alternatives(0, 0);
    std::map<std::string, size_t> positions;
    for (const Parameters& alternative : tool_.alternatives) {
      for (const Parameter& parameter : alternative) {
        const auto [found, is_new] = positions.try_emplace(parameter.name, tool_.parameters.size());
        if (is_new) tool_.parameters.push_back(parameter);
        widen(tool_.parameters[found->second], parameter);
      }
    }
    for (Parameter& parameter : tool_.parameters) parameter.is_required &= tool_.alternatives.size() == 1;
    if (other_types_ != 0) tool_.other_types = other_types_;
  }

 private:
  using Alternatives = std::vector<Parameters>;

  // A branch that only requires a parameter says nothing about its type.
  static void widen(Parameter& any, const Parameter& one) {
    if (any.places.empty()) any = one;
    if (one.places.empty()) return;
    any.is_plain &= one.is_plain && any.types == one.types;
    any.types |= one.types;
  }

  std::optional<SchemaId> target_of(const Json& reference) try {
    if (!reference.is_string()) return std::nullopt;
    return document_.at_reference(reference.get_ref<const std::string&>());
  } catch (const Error&) {
    return std::nullopt;
  }

  // The schemas in a list, or the values of an object.
  std::vector<SchemaId> members(SchemaId parent) {
    std::vector<SchemaId> ids;
    if (!document_[parent].is_structured()) return ids;
    for (const auto& entry : document_[parent].items())
      ids.push_back(document_.child(parent, entry.key(), entry.value()));
    budget_.spend(ids.size());
    return ids;
  }

  Alternatives alternatives(SchemaId id, int depth) {
    Alternatives result(1);
    if (!document_[id].is_object() || depth > kMaxSchemaDepth) return result;
    result[0] = own_parameters(id);
    Alternatives conditional;
    for (const auto& entry : document_[id].items()) {
      budget_.spend(1);
      const std::string& keyword = entry.key();
      const SchemaId child = document_.child(id, keyword, entry.value());
      if (keyword == "$ref") {
        const std::optional<SchemaId> target = target_of(entry.value());
        if (target) result = product(result, alternatives(*target, depth + 1));
        if (!target) tool_.other_keyword = keyword;
      } else if (keyword == "allOf") {
        for (const SchemaId part : members(child)) result = product(result, alternatives(part, depth + 1));
      } else if (keyword == "anyOf" || keyword == "oneOf") {
        result = product(result, any_of(members(child), depth));
      } else {
        note_keyword(keyword, child, depth, conditional);
      }
    }
    return conditional.empty() ? result : product(result, conditional);
  }

  void note_keyword(const std::string& keyword, SchemaId value, int depth, Alternatives& conditional) {
    std::vector<SchemaId> branches;
    if (keyword == "then" || keyword == "else") branches = {value};
    if (keyword == "dependentSchemas" || keyword == "dependencies") branches = members(value);
    for (Parameters& branch : any_of(branches, depth)) conditional.push_back(std::move(branch));
    if (keyword == "patternProperties") {
      for (const SchemaId pattern : members(value)) other_types_ |= parameter("", pattern).types;
    }
    if ((keyword == "additionalProperties" || keyword == "unevaluatedProperties") && document_[value].is_object())
      other_types_ |= parameter("", value).types;
    const bool is_followed =
        keyword == "type" || keyword == "properties" || keyword == "required" || keyword == "additionalProperties";
    if (!is_followed && !is_annotation(keyword)) tool_.other_keyword = keyword;
  }

  Alternatives any_of(const std::vector<SchemaId>& branches, int depth) {
    Alternatives all;
    for (const SchemaId branch : branches) {
      for (Parameters& each : alternatives(branch, depth + 1)) all.push_back(std::move(each));
    }
    return all;
  }

  Alternatives product(const Alternatives& first, const Alternatives& second) {
    if (second.empty()) return first;
    // Too many to follow, but their types still count.
    if (first.size() * second.size() > kMaxAlternatives) {
      tool_.other_keyword = "anyOf";
      Alternatives all = first;
      all.insert(all.end(), second.begin(), second.end());
      budget_.spend(all.size() * (1 + all[0].size()));
      return all;
    }
    Alternatives result;
    for (const Parameters& one : first) {
      for (const Parameters& other : second) result.push_back(both(one, other));
    }
    return result;
  }

  Parameters both(Parameters all, const Parameters& more) {
    budget_.spend(1 + all.size() + more.size() * (1 + all.size() / 16));
    for (const Parameter& added : more) {
      const auto same = std::ranges::find(all, added.name, &Parameter::name);
      if (same == all.end()) {
        all.push_back(added);
        continue;
      }
      same->types &= added.types;
      same->is_plain &= added.is_plain;
      same->is_required |= added.is_required;
      same->places.insert(same->places.end(), added.places.begin(), added.places.end());
    }
    return all;
  }

  Parameters own_parameters(SchemaId id) {
    const Json& schema = document_[id];
    Parameters declared, required;
    if (const auto found = schema.find("properties"); found != schema.end() && found->is_object()) {
      const SchemaId properties = document_.child(id, "properties", *found);
      for (const auto& entry : found->items())
        declared.push_back(parameter(entry.key(), document_.child(properties, entry.key(), entry.value())));
    }
    if (const auto names = schema.find("required"); names != schema.end()) {
      for (const Json& name : *names) {
        if (name.is_string()) required.push_back({.name = name.get<std::string>(), .is_required = true});
      }
    }
    return both(std::move(declared), required);
  }

  Parameter parameter(const std::string& name, SchemaId id) {
    Parameter result{.name = name, .places = {document_.place(id)}};
    value_schemas_ = 0;
    result.types = types(id, 0, result.is_plain);
    return result;
  }

  uint8_t types(SchemaId id, int depth, bool& is_plain) {
    const Json& schema = document_[id];
    if (!schema.is_object() || depth > kMaxSchemaDepth || ++value_schemas_ > kMaxSchemasAValue) {
      is_plain &= schema.is_boolean() && schema.get<bool>();
      return kAny;
    }
    uint8_t allowed = kAny;
    for (const auto& entry : schema.items())
      allowed &= types_under(entry.key(), document_.child(id, entry.key(), entry.value()), depth, is_plain);
    const bool speaks_of_text =
        schema.contains("pattern") || schema.contains("minLength") || schema.contains("maxLength");
    return allowed == kAny && speaks_of_text ? uint8_t{kString} : allowed;
  }

  uint8_t types_under(std::string_view keyword, SchemaId id, int depth, bool& is_plain) {
    const Json& value = document_[id];
    budget_.spend(1 + (value.is_array() ? value.size() : 0));
    if (keyword == "type") return types_of_items(value, type_named);
    if (keyword == "$ref") {
      const std::optional<SchemaId> target = target_of(value);
      is_plain &= target.has_value();
      return target ? types(*target, depth + 1, is_plain) : uint8_t{kAny};
    }
    const bool is_choice = keyword == "anyOf" || keyword == "oneOf";
    is_plain &= is_choice || is_annotation(keyword);
    if (keyword == "enum") return types_of_items(value, type_of);
    if (keyword == "const") return type_of(value);
    if (!is_choice && keyword != "allOf") return kAny;
    uint8_t any = 0, all = kAny;
    for (const SchemaId part : members(id)) {
      const uint8_t allowed = types(part, depth + 1, is_plain);
      any |= allowed;
      all &= allowed;
    }
    return is_choice ? any : all;
  }

  Tool& tool_;
  grammar::CompileBudget& budget_;
  grammar::Document document_;
  uint8_t other_types_ = 0;
  int value_schemas_ = 0;
};

Tool describe(const jinja::Dict& function, const ToolFormat& format, grammar::CompileBudget& budget) {
  jinja::Dict schema = field(function, "parameters").as_dict();
  set_field(schema, "type", jinja::Value::string("object"));
  Tool tool{std::string(field(function, "name").as_string()),
            std::string(to_json(jinja::Value::dict(std::move(schema)), format.sorts_keys).view()),
            field(function, "strict").is_true()};
  try {
    ParameterFinder(tool, budget).describe();
  } catch (const Error& error) {
    if (format.names_parameters)
      fail(error.kind(), "the parameters of the tool '{}' cannot be read: {}", tool.name, error.what());
  }
  return tool;
}

}  // namespace

std::vector<Tool> read_tools(const Conversation& conversation, const ToolFormat& format) {
  const jinja::Sandbox sandbox(jinja::kMaxSteps);
  const jinja::Value definitions = field(conversation.variables, "tools");
  if (definitions.is_none()) return {};
  grammar::CompileBudget budget;
  std::vector<Tool> tools;
  for (const jinja::Value& definition : definitions.as_items())
    tools.push_back(describe(field(definition.as_dict(), "function").as_dict(), format, budget));
  return tools;
}

}  // namespace hunch::text
