#include "text/jinja/access.h"

#include <algorithm>
#include <string>

#include "text/jinja/builtins.h"
#include "text/jinja/strings.h"

namespace hunch::text::jinja {
namespace {

using Kind = Value::Kind;

void expect_defined(const Value& object) {
  if (!object.is_defined()) reject("cannot look inside an undefined value");
}

// The indexes start, start + step and so on, `count` of them.
struct Stride {
  int64_t start;
  int64_t step;
  int64_t count;
};

Stride resolve_slice(int64_t size, const Value& start, const Value& stop, const Value& step) {
  // Any step past the size acts alike, and clamping it keeps the arithmetic in range.
  const int64_t by = step.is_none() ? 1 : std::clamp(step.as_integer(), -size - 1, size + 1);
  if (by == 0) reject("a slice's step is zero");
  const int64_t low = by > 0 ? 0 : -1;
  const int64_t high = size + low;
  const auto resolve = [&](const Value& bound, int64_t fallback) {
    if (bound.is_none()) return fallback;
    const int64_t index = bound.as_integer();
    return std::clamp(index < 0 ? index + size : index, low, high);
  };
  const int64_t from = resolve(start, by > 0 ? low : high);
  const int64_t to = resolve(stop, by > 0 ? high : low);
  return {from, by, std::max<int64_t>(0, (to - from + by - (by > 0 ? 1 : -1)) / by)};
}

// Python's sandbox shows a method that changes its object as undefined. Here it can still be called on the spot.
Value bind_method(const Builtin* method, const Value& object) {
  return method && !method->mutates ? bind(*method, object) : Value();
}

Value member_of(const Value& object, const Value& key) {
  if (object.is(Kind::dict) || object.is(Kind::name_space)) {
    const Value* found = (object.is(Kind::dict) ? object.as_dict() : object.attributes()).find(key);
    return found ? *found : Value();
  }
  if (key.is_string()) {
    if (object.is(Kind::object)) return object.as_object().attribute(key.as_string());
    const bool is_group = object.is(Kind::tuple) && !object.label().empty();
    if (is_group && key.as_string() == "grouper") return object.as_items()[0];
    if (is_group && key.as_string() == "list") return object.as_items()[1];
  }
  if (!key.is_integral() || !object.is_indexable()) return {};
  const int64_t size = length(object);
  const int64_t index = key.as_integer() < 0 ? key.as_integer() + size : key.as_integer();
  if (index < 0 || index >= size) return {};
  if (object.has_items()) return object.as_items()[index];
  return get_slice(object, Value::integer(index), Value::integer(index + 1), Value::none());
}

Text slice_text(const Text& whole, const Value& start, const Value& stop, const Value& step) {
  const Stride stride = resolve_slice(count_characters(whole.view()), start, stop, step);
  if (stride.step == 1) {
    const size_t from = character_offset(whole.view(), stride.start);
    return whole.substr(from, character_offset(whole.view().substr(from), stride.count));
  }
  const auto offsets = character_offsets(whole.view());
  Text text;
  for (int64_t i = 0, at = stride.start; i < stride.count; ++i, at += stride.step) {
    text.append(whole, offsets[at], offsets[at + 1] - offsets[at]);
  }
  return text;
}

}  // namespace

Value get_attribute(const Value& object, const Value& name) {
  expect_defined(object);
  const Builtin* method = find_method(object.kind(), name.as_string());
  return method ? bind_method(method, object) : member_of(object, name);
}

Value get_item(const Value& object, const Value& key) {
  expect_defined(object);
  Value member = member_of(object, key);
  if (member.is_defined() || !key.is_string()) return member;
  return bind_method(find_method(object.kind(), key.as_string()), object);
}

Value get_slice(const Value& object, const Value& start, const Value& stop, const Value& step) {
  if (!object.is_indexable()) reject("cannot slice {}", object.kind_name());
  if (object.is_string()) return Value(slice_text(object.as_text(), start, stop, step), object.is_safe());
  const Items& all = object.as_items();
  const Stride stride = resolve_slice(std::ssize(all), start, stop, step);
  Items items;
  items.reserve(stride.count);
  for (int64_t i = 0; i < stride.count; ++i) items.push_back(all[stride.start + i * stride.step]);
  return Value::list(std::move(items), object.kind());
}

Value follow_path(Value value, const Value& path, const Value& fallback) {
  if (path.is_none()) return value;
  for (const Value& part : path.is_string() ? split(path, ".", -1) : Items{path}) {
    const std::string_view name = part.is_string() ? part.as_string() : "";
    const bool is_index = !name.empty() && name.size() < 10 && name.find_first_not_of("0123456789") == name.npos;
    value = get_item(value, is_index ? Value::integer(std::stoi(std::string(name))) : part);
    if (!value.is_defined() && !fallback.is_none()) value = fallback;
  }
  return value;
}

Items iterate(const Value& value) {
  if (value.is(Kind::generator)) return value.consume(kMaxItems);
  if (value.has_items()) return value.as_items();
  Items items;
  if (value.is(Kind::dict)) {
    for (const auto& entry : value.as_dict()) items.push_back(entry.first);
  } else if (value.is_string()) {
    const auto offsets = character_offsets(value.as_string());
    check_item_count(offsets.size() - 1);
    for (size_t i = 1; i < offsets.size(); ++i) {
      items.emplace_back(value.as_text().substr(offsets[i - 1], offsets[i] - offsets[i - 1]));
    }
  } else if (value.is_defined()) {
    reject("cannot iterate over {}", value.kind_name());
  }
  return items;
}

int64_t length(const Value& value) {
  if (value.has_items()) return std::ssize(value.as_items());
  if (value.is(Kind::dict)) return std::ssize(value.as_dict());
  if (value.is_string()) return count_characters(value.as_string());
  if (value.is(Kind::object)) return value.as_object().attribute("length").as_integer();
  if (value.is_defined()) reject("{} has no length", value.kind_name());
  return 0;
}

Items pairs(const Dict& entries) {
  Items items;
  for (const auto& [key, value] : entries) items.push_back(Value::tuple({key, value}));
  return items;
}

void update(Dict& entries, const Arguments& arguments) {
  if (arguments.positional.size() > 1)
    reject("expected at most one dict, not {} arguments", arguments.positional.size());
  for (const Value& source : arguments.positional) {
    for (const Value& pair : source.is(Kind::dict) ? pairs(source.as_dict()) : iterate(source)) {
      const Items halves = iterate(pair);
      if (halves.size() != 2) reject("expected a key and a value, not {} items", halves.size());
      entries.set(halves[0], halves[1]);
    }
  }
  for (const auto& [name, value] : arguments.keywords) entries.set(name, value);
}

Value deep_copy(const Value& value) {
  if (value.has_items()) {
    Items items = value.as_items();
    for (Value& item : items) item = deep_copy(item);
    return Value::list(std::move(items), value.kind(), value.label());
  }
  if (!value.is(Kind::dict) && !value.is(Kind::name_space)) return value;
  Dict entries;
  for (const auto& [key, item] : value.is(Kind::dict) ? value.as_dict() : value.attributes()) {
    entries.set(key, deep_copy(item));
  }
  return Value::dict(std::move(entries), value.kind());
}

}  // namespace hunch::text::jinja
