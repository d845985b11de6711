#pragma once

#include "text/jinja/value.h"

// Reaching into values. What is missing is undefined, but reaching into an undefined value throws.
namespace hunch::text::jinja {

// `object.name` tries a method first, and `object[key]` the key first. Each falls back to the other.
Value get_attribute(const Value& object, const Value& name);
Value get_item(const Value& object, const Value& key);
// A bound that was left out is none.
Value get_slice(const Value& object, const Value& start, const Value& stop, const Value& step);
// Follows a path such as "function.name", in which a part made of digits is an index. None is the empty path.
// `fallback` replaces what is missing, unless it is none.
Value follow_path(Value value, const Value& path, const Value& fallback = Value::none());

// What a loop visits: items, keys or characters.
Items iterate(const Value& value);
int64_t length(const Value& value);

// The entries as (key, value) tuples.
Items pairs(const Dict& entries);
// Python's dict.update: takes a dict or pairs, and then keywords.
void update(Dict& entries, const Arguments& arguments);

// Shares no list, dict or namespace with `value`.
Value deep_copy(const Value& value);

}  // namespace hunch::text::jinja
