#pragma once

#include <string_view>

#include "text/jinja/value.h"

// The JSON objects of a request, as a template's values.
namespace hunch::text {

// None if absent.
jinja::Value field(const jinja::Dict& object, std::string_view name);
void set_field(jinja::Dict& object, std::string_view name, jinja::Value value);

// Returns `value`, or throws an error that names `place`. `kind` is an object, an array or a string.
jinja::Value expect(jinja::Value value, jinja::Value::Kind kind, std::string_view place);

// As the filter `tojson` writes it.
jinja::Text to_json(const jinja::Value& value, bool sorts_keys = false);

}  // namespace hunch::text
