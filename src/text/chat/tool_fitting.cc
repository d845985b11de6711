#include "text/chat/tool_fitting.h"

#include "text/chat/fields.h"
#include "text/chat/turn.h"

namespace hunch::text {
namespace {

using jinja::Dict;
using jinja::Items;
using jinja::Text;
using jinja::Value;
using Kind = Value::Kind;

// Of an array or an object, a template would look for the members.
bool is_scalar_type(const Value& type) {
  for (const std::string_view name : {"string", "number", "integer", "boolean"}) {
    if (type.is_string() && type.as_string() == name) return true;
  }
  return false;
}

// Other types become "any", or with `names_any` off are left out.
Value plain_property(const Value& schema, bool names_any) {
  const Dict given = schema.is(Kind::dict) ? schema.as_dict() : Dict();
  const Value type = field(given, "type");
  const Value description = field(given, "description");
  Dict property;
  if (is_scalar_type(type) || names_any)
    set_field(property, "type", is_scalar_type(type) ? type : Value::string("any"));
  set_field(property, "description", description.is_string() ? description : Value::string(""));
  return Value::dict(std::move(property));
}

Value with_plain_parameters(const Value& tool, bool names_any) {
  Dict definition = tool.as_dict();
  Dict function = field(definition, "function").as_dict();
  const Value schema = field(function, "parameters");
  Dict properties;
  if (const Value given = field(schema.as_dict(), "properties"); given.is(Kind::dict)) {
    for (const auto& [name, property] : given.as_dict()) properties.set(name, plain_property(property, names_any));
  }
  const Value required = field(schema.as_dict(), "required");
  Dict parameters;
  set_field(parameters, "type", Value::string("object"));
  set_field(parameters, "properties", Value::dict(std::move(properties)));
  set_field(parameters, "required", required.is(Kind::list) ? required : Value::list({}));
  set_field(function, "parameters", Value::dict(std::move(parameters)));

  const Value given = field(function, "description");
  Text description = given.is_string() ? given.as_text() : to_json(given);
  description.append(description.size() > 0 ? " " : "");
  description.append("The JSON schema of its arguments: ");
  description.append(to_json(schema));
  set_field(function, "description", Value(std::move(description)));
  set_field(definition, "function", Value::dict(std::move(function)));
  return Value::dict(std::move(definition));
}

}  // namespace

bool fit_tools(const jinja::Template& chat_template, const TemplateTraits& traits, Dict& variables) {
  const Value given = field(variables, "tools");
  if (!given.is(Kind::list)) return false;
  Dict trial;  // small, since it is copied for each tool
  for (const char* name : {"bos_token", "eos_token", "add_generation_prompt"})
    set_field(trial, name, field(variables, name).is_none() ? Value::string("") : field(variables, name));
  set_field(trial, "messages", Value::list({Turn("user", Text("Hello")).message(traits)}));
  const auto renders = [&](const Value& tool, bool adds_any_value) {
    set_field(trial, "tools", Value::list({tool}));
    try {
      chat_template.render(trial, {.max_steps = jinja::kMaxTrialSteps, .adds_any_value = adds_any_value});
      return true;
    } catch (const Error&) {
      return false;
    }
  };

  Items tools = given.as_items();
  bool has_failed = false;
  for (Value& tool : tools) {
    if (renders(tool, false)) continue;
    has_failed = true;
    if (renders(tool, true)) continue;
    // Hermes's template recurses without end on a type that it does not know.
    tool = with_plain_parameters(tool, renders(with_plain_parameters(tool, true), true));
    if (!renders(tool, true)) return false;  // the fault is not the schema's
  }
  set_field(variables, "tools", Value::list(std::move(tools)));
  return has_failed;
}

}  // namespace hunch::text
