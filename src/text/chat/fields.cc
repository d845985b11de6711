#include "text/chat/fields.h"

#include "text/jinja/print.h"

namespace hunch::text {

using jinja::Dict;
using jinja::Text;
using jinja::Value;

Value field(const Dict& object, std::string_view name) {
  const Value* value = object.find(Value::string(name));
  return value ? *value : Value::none();
}

void set_field(Dict& object, std::string_view name, Value value) { object.set(Value::string(name), std::move(value)); }

Value expect(Value value, Value::Kind kind, std::string_view place) {
  if (value.is(kind)) return value;
  jinja::reject("{} must be {}, not {}", place,
                kind == Value::Kind::dict   ? "an object"
                : kind == Value::Kind::list ? "an array"
                                            : "a string",
                value.kind_name());
}

Text to_json(const Value& value, bool sorts_keys) {
  Text json;
  jinja::print_json(value, {.sort_keys = sorts_keys, .item_separator = Text(", "), .key_separator = Text(": ")}, json);
  return json;
}

}  // namespace hunch::text
