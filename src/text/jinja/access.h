#pragma once

#include "text/jinja/limits.h"
#include "text/jinja/value.h"

// Reaching into values. What is missing is undefined, but reaching into an undefined value throws.
namespace hunch::text::jinja {

// `object.name` tries a method first, and `object[key]` the key first. Each falls back to the other.
Value get_attribute(const Value& object, const Value& name, Budget& budget);
Value get_item(const Value& object, const Value& key, Budget& budget);
// A bound that was left out is none.
Value get_slice(const Value& object, const Value& start, const Value& stop, const Value& step, Budget& budget);

// What a loop visits: items, keys or characters.
Items iterate(const Value& value, Budget& budget);
int64_t length(const Value& value);

const Entries::value_type* find_key(const Entries& entries, const Value& key, Budget& budget);
void set_key(Entries& entries, const Value& key, Value value, Budget& budget);
// The entries as (key, value) tuples.
Items pairs(const Entries& entries);

// Charges for having built `value`, though not for the values inside it, and returns it.
Value paid(Value value, Budget& budget);

}  // namespace hunch::text::jinja
