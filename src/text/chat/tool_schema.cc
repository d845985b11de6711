#include "text/chat/tool_schema.h"

#include <set>

#include "text/chat/fields.h"

namespace hunch::text {
namespace {

using jinja::Dict;
using jinja::Items;
using jinja::Value;
using Kind = Value::Kind;
using enum Parameter::Type;

constexpr std::string_view kAnnotations[] = {"description", "title",    "default", "examples",
                                             "deprecated",  "$comment", "$schema", "$id",
                                             "definitions", "$defs",    "strict"};
constexpr int kMaxSchemasAParameter = 64;  // references may form a cycle

bool is_annotation(std::string_view keyword) { return std::ranges::count(kAnnotations, keyword) > 0; }

// A lone value counts as a list of one.
Items items_of(const Value& value) {
  if (value.is(Kind::list)) return value.as_items();
  return value.is_none() ? Items() : Items{value};
}

uint8_t type_named(const Value& name) {
  static constexpr std::pair<std::string_view, uint8_t> kTypes[] = {
      {"string", kString}, {"number", kNumber}, {"integer", kNumber}, {"boolean", kBoolean},
      {"null", kNull},     {"array", kArray},   {"object", kObject}};
  for (const auto& [spelling, type] : kTypes) {
    if (name.is_string() && name.as_string() == spelling) return type;
  }
  return kAny;
}

uint8_t type_of(const Value& value) {
  if (value.is_string()) return kString;
  if (value.is_none()) return kNull;
  if (value.is(Kind::boolean)) return kBoolean;
  if (value.is_number()) return kNumber;
  return value.is(Kind::list) ? kArray : kObject;
}

// None unless the reference is a path of keys in this document.
Value resolve(const Value& reference, Value schema) {
  if (!reference.is_string() || !reference.as_string().starts_with('#')) return Value::none();
  std::string_view path = reference.as_string().substr(1);
  while (path.starts_with('/') && schema.is(Kind::dict)) {
    const std::string_view key = path.substr(1, path.find('/', 1) - 1);
    schema = field(schema.as_dict(), key);
    path.remove_prefix(1 + key.size());
  }
  return path.empty() ? schema : Value::none();
}

// Finds the types that one parameter's values may have.
class TypeFinder {
 public:
  explicit TypeFinder(const Value& root) : root_(root) {}

  bool is_plain() const { return is_plain_; }

  uint8_t types(const Value& schema) {
    if (!schema.is(Kind::dict) || ++schemas_ > kMaxSchemasAParameter) {
      is_plain_ &= schema.is(Kind::boolean) && schema.is_true();
      return kAny;
    }
    uint8_t allowed = kAny;
    for (const auto& [key, value] : schema.as_dict()) {
      jinja::Sandbox::spend(1);
      allowed &= types_under(key.as_string(), value);
    }
    return allowed;
  }

 private:
  uint8_t types_under(std::string_view keyword, const Value& value) {
    const auto any_item = [&](const auto& types_of_item) {
      uint8_t allowed = 0;
      for (const Value& item : items_of(value)) allowed |= types_of_item(item);
      return allowed;
    };
    if (keyword == "type") return any_item(type_named);
    if (keyword == "$ref") return types(resolve(value, root_));
    if (keyword == "anyOf" || keyword == "oneOf") return any_item([&](const Value& item) { return types(item); });
    is_plain_ &= is_annotation(keyword);
    if (keyword == "enum") return any_item(type_of);
    if (keyword == "const") return type_of(value);
    uint8_t allowed = kAny;
    if (keyword == "allOf") {
      for (const Value& item : items_of(value)) allowed &= types(item);
    }
    return allowed;
  }

  const Value& root_;
  int schemas_ = 0;
  bool is_plain_ = true;
};

std::vector<Parameter> read_parameters(const Value& schema) {
  std::set<std::string, std::less<>> required;
  for (const Value& name : items_of(field(schema.as_dict(), "required"))) {
    if (name.is_string()) required.emplace(name.as_string());
  }
  std::vector<Parameter> parameters;
  if (const Value properties = field(schema.as_dict(), "properties"); properties.is(Kind::dict)) {
    for (const auto& [key, property] : properties.as_dict()) {
      const std::string name(key.as_string());
      TypeFinder finder(schema);
      const uint8_t types = finder.types(property);
      parameters.push_back({name, types, finder.is_plain(), required.erase(name) > 0});
    }
  }
  for (const std::string& name : required) parameters.push_back({.name = name, .is_required = true});
  return parameters;
}

Tool describe(std::string_view name, Dict schema, bool sorts_keys) {
  set_field(schema, "type", Value::string("object"));
  const Value value = Value::dict(std::move(schema));
  Tool tool{std::string(name), std::string(to_json(value, sorts_keys).view()), read_parameters(value)};
  for (const auto& entry : value.as_dict()) {
    const std::string_view key = entry.first.as_string();
    if (key != "type" && key != "properties" && key != "required" && key != "additionalProperties" &&
        !is_annotation(key)) {
      tool.other_keyword = key;
    }
  }
  return tool;
}

}  // namespace

std::vector<Tool> read_tools(const Conversation& conversation, bool sorts_keys) {
  const jinja::Sandbox sandbox(jinja::kMaxSteps);
  std::vector<Tool> tools;
  for (const Value& definition : items_of(field(conversation.variables, "tools"))) {
    const Value function = field(definition.as_dict(), "function");
    tools.push_back(describe(field(function.as_dict(), "name").as_string(),
                             field(function.as_dict(), "parameters").as_dict(), sorts_keys));
  }
  return tools;
}

}  // namespace hunch::text
