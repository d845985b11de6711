#include "text/jinja/access.h"

#include <algorithm>

#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/strings.h"

namespace hunch::text::jinja {
namespace {

using Kind = Value::Kind;

void expect_defined(const Value& object) {
  if (!object.is_defined()) fail(ErrorKind::invalid_argument, "cannot look inside an undefined value");
}

// The indexes start, start + step and so on, `count` of them.
struct Stride {
  int64_t start;
  int64_t step;
  int64_t count;
};

Stride resolve_slice(int64_t size, const Value& start, const Value& stop, const Value& step) {
  // Any step past the size acts alike, and clamping it keeps the arithmetic in range.
  const int64_t by = step.is(Kind::none) ? 1 : std::clamp(step.as_integer(), -size - 1, size + 1);
  if (by == 0) fail(ErrorKind::invalid_argument, "a slice's step is zero");
  const int64_t low = by > 0 ? 0 : -1;
  const int64_t high = size + low;
  const auto resolve = [&](const Value& bound, int64_t fallback) {
    if (bound.is(Kind::none)) return fallback;
    const int64_t index = bound.as_integer();
    return std::clamp(index < 0 ? index + size : index, low, high);
  };
  const int64_t from = resolve(start, by > 0 ? low : high);
  const int64_t to = resolve(stop, by > 0 ? high : low);
  return {from, by, std::max<int64_t>(0, (to - from + by - (by > 0 ? 1 : -1)) / by)};
}

Value method_of(const Value& object, const Value& name) {
  const Builtin* method = name.is(Kind::string) ? find_method(object.kind(), name.as_text().view()) : nullptr;
  return method ? Value::function(*method, object) : Value();
}

Value member_of(const Value& object, const Value& key, Budget& budget) {
  if (object.is(Kind::dict)) {
    const auto* entry = find_key(object.as_entries(), key, budget);
    return entry ? entry->second : Value();
  }
  if (object.is(Kind::name_space) && key.is(Kind::string)) {
    const auto found = object.attributes().find(key.as_text().view());
    return found == object.attributes().end() ? Value() : found->second;
  }
  if (!key.is_integral() || !(object.is(Kind::string) || object.has_items())) return {};
  if (object.is(Kind::string)) budget.spend_on_bytes(object.as_text().size());
  const int64_t size = length(object);
  const int64_t index = key.as_integer() < 0 ? key.as_integer() + size : key.as_integer();
  if (index < 0 || index >= size) return {};
  if (object.has_items()) return object.as_items()[index];
  return get_slice(object, Value::integer(index), Value::integer(index + 1), Value::none(), budget);
}

}  // namespace

Value get_attribute(const Value& object, const Value& name, Budget& budget) {
  expect_defined(object);
  const Value method = method_of(object, name);
  return method.is_defined() ? method : member_of(object, name, budget);
}

Value get_item(const Value& object, const Value& key, Budget& budget) {
  expect_defined(object);
  const Value member = member_of(object, key, budget);
  return member.is_defined() ? member : method_of(object, key);
}

Value get_slice(const Value& object, const Value& start, const Value& stop, const Value& step, Budget& budget) {
  if (object.is(Kind::string)) {
    budget.spend_on_bytes(object.as_text().size());
    const std::vector<uint32_t> offsets = character_offsets(object.as_text().view());
    const Stride stride = resolve_slice(std::ssize(offsets) - 1, start, stop, step);
    Text text;
    for (int64_t i = 0, at = stride.start; i < stride.count; ++i, at += stride.step) {
      text.append(object.as_text(), offsets[at], offsets[at + 1] - offsets[at]);
    }
    return paid(Value(std::move(text)), budget);
  }
  const Items& all = object.as_items();
  const Stride stride = resolve_slice(std::ssize(all), start, stop, step);
  Items items;
  for (int64_t i = 0; i < stride.count; ++i) items.push_back(all[stride.start + i * stride.step]);
  return paid(Value::list(std::move(items), object.kind()), budget);
}

Items iterate(const Value& value, Budget& budget) {
  Items items;
  if (value.has_items()) {
    items = value.as_items();
  } else if (value.is(Kind::dict)) {
    for (const auto& entry : value.as_entries()) items.push_back(entry.first);
  } else if (value.is(Kind::string)) {
    const std::vector<uint32_t> offsets = character_offsets(value.as_text().view());
    if (offsets.size() - 1 > kMaxItems) fail(ErrorKind::invalid_argument, "a list has more than {} items", kMaxItems);
    for (size_t i = 1; i < offsets.size(); ++i) {
      items.emplace_back(value.as_text().substr(offsets[i - 1], offsets[i] - offsets[i - 1]));
    }
  } else if (value.is_defined()) {
    fail(ErrorKind::invalid_argument, "cannot iterate over {}", value.kind_name());
  }
  budget.spend(std::ssize(items));
  return items;
}

int64_t length(const Value& value) {
  if (value.has_items()) return std::ssize(value.as_items());
  if (value.is(Kind::dict)) return std::ssize(value.as_entries());
  if (value.is(Kind::string)) return std::ssize(character_offsets(value.as_text().view())) - 1;
  if (value.is_defined()) fail(ErrorKind::invalid_argument, "{} has no length", value.kind_name());
  return 0;
}

const Entries::value_type* find_key(const Entries& entries, const Value& key, Budget& budget) {
  for (const auto& entry : entries) {
    if (equal(entry.first, key, budget)) return &entry;
  }
  return nullptr;
}

void set_key(Entries& entries, const Value& key, Value value, Budget& budget) {
  if (const auto* entry = find_key(entries, key, budget)) {
    entries[entry - entries.data()].second = std::move(value);
  } else {
    entries.emplace_back(key, std::move(value));
  }
}

Items pairs(const Entries& entries) {
  Items items;
  for (const auto& [key, value] : entries) items.push_back(Value::list({key, value}, Kind::tuple));
  return items;
}

Value paid(Value value, Budget& budget) {
  if (value.is(Kind::string)) budget.spend_on_bytes(value.as_text().size());
  if (value.has_items() || value.is(Kind::dict)) budget.spend(length(value));
  return value;
}

}  // namespace hunch::text::jinja
