// The methods of Python's lists and dicts.

#include <algorithm>

#include "text/jinja/access.h"
#include "text/jinja/builtins.h"
#include "text/jinja/compare.h"
#include "text/jinja/print.h"

namespace hunch::text::jinja {
namespace {

using Kind = Value::Kind;

constexpr Builtin mutating(Builtin method) {
  method.mutates = true;
  return method;
}

Value insert_items(const Value& list, int64_t index, const Items& added) {
  Items& items = list.edit_items();
  const int64_t size = std::ssize(items);
  const int64_t at = std::clamp<int64_t>(index < 0 ? index + size : index, 0, size);
  check_item_count(items.size() + added.size());
  Sandbox::spend((size - at) / 4);
  items.insert(items.begin() + at, added.begin(), added.end());
  return Value::none();
}

Value take_item(const Value& list, int64_t index) {
  Items& items = list.edit_items();
  const int64_t at = index < 0 ? index + std::ssize(items) : index;
  if (at < 0 || at >= std::ssize(items)) reject("a list has no item {} to pop", index);
  Sandbox::spend((items.size() - at) / 4);
  Value item = std::move(items[at]);
  items.erase(items.begin() + at);
  return item;
}

Value index_of(const Call& call) {
  const Items& items = call.self.as_items();
  const Value& wanted = call.required("value");
  const auto found = std::find_if(items.begin(), items.end(), [&](const Value& item) { return equal(item, wanted); });
  if (found == items.end()) reject("'{}' did not find the value in the list", call.builtin.name);
  return Value::integer(found - items.begin());
}

Value count_items(const Call& call) {
  const Items& items = call.self.as_items();
  const Value& wanted = call.required("value");
  return Value::integer(
      std::count_if(items.begin(), items.end(), [&](const Value& item) { return equal(item, wanted); }));
}

Value remove(const Call& call) {
  take_item(call.self, index_of(call).as_integer());
  return Value::none();
}

Value reverse_items(const Call& call) {
  Items& items = call.self.edit_items();
  Sandbox::spend(items.size());
  std::reverse(items.begin(), items.end());
  return Value::none();
}

Value sort_items(const Call& call) {
  const Value sorted = invoke(filter_named("sort"), call.self, {{call.optional("reverse"), Value::boolean(true)}});
  call.self.edit_items() = iterate(sorted);
  return Value::none();
}

Value clear(const Call& call) {
  if (call.self.is(Kind::dict)) {
    call.self.edit_dict() = Dict();
  } else {
    call.self.edit_items().clear();
  }
  return Value::none();
}

Value get(const Call& call) {
  const Value* found = call.self.as_dict().find(call.required("key"));
  return found ? *found : call.optional("default");
}

Value values(const Call& call) {
  Items items;
  for (const auto& entry : call.self.as_dict()) items.push_back(entry.second);
  return Value::list(std::move(items), Kind::view, "dict_values");
}

Value pop_key(const Call& call) {
  const Value& key = call.required("key");
  if (!call.given("default") && !call.self.as_dict().find(key))
    reject("a dict has no key {} to pop", to_repr(key).view());
  Value value = get(call);
  call.self.edit_dict().erase(key);
  return value;
}

Value pop_last_entry(const Call& call) {
  if (!call.self.is_true()) reject("an empty dict has no entry to pop");
  const Dict::Entry last = *std::prev(call.self.as_dict().end());
  call.self.edit_dict().erase(last.first);
  return Value::tuple({last.first, last.second});
}

Value set_default(const Call& call) {
  Value value = get(call);
  call.self.edit_dict().set(call.required("key"), value);
  return value;
}

Value update_method(const Call& call) {
  update(call.self.edit_dict(), call.arguments);
  return Value::none();
}

constexpr Builtin kListMethods[] = {
    {"copy", [](const Call& call) { return Value::list(call.self.as_items()); }},
    {"count", count_items, {"value"}},
    {"index", index_of, {"value"}},
    mutating({"append",
              [](const Call& call) { return insert_items(call.self, kMaxItems, {call.required("value")}); },
              {"value"}}),
    mutating({"clear", clear}),
    mutating({"extend",
              [](const Call& call) { return insert_items(call.self, kMaxItems, iterate(call.required("values"))); },
              {"values"}}),
    mutating({"insert",
              [](const Call& call) {
                return insert_items(call.self, call.required("index").as_integer(), {call.required("value")});
              },
              {"index", "value"}}),
    mutating({"pop", [](const Call& call) { return take_item(call.self, call.integer("index", -1)); }, {"index"}}),
    mutating({"remove", remove, {"value"}}),
    mutating({"reverse", reverse_items}),
    mutating({"sort", sort_items, {"reverse"}}),
};

constexpr Builtin kDictMethods[] = {
    {"copy", [](const Call& call) { return Value::dict(call.self.as_dict()); }},
    {"get", get, {"key", "default"}},
    {"items", [](const Call& call) { return Value::list(pairs(call.self.as_dict()), Kind::view, "dict_items"); }},
    {"keys", [](const Call& call) { return Value::list(iterate(call.self), Kind::view, "dict_keys"); }},
    {"values", values},
    mutating({"clear", clear}),
    mutating({"pop", pop_key, {"key", "default"}}),
    mutating({"popitem", pop_last_entry}),
    mutating({"setdefault", set_default, {"key", "default"}}),
    mutating({"update", update_method, {}, true}),
};

}  // namespace

Table list_methods() { return kListMethods; }

Table dict_methods() { return kDictMethods; }

}  // namespace hunch::text::jinja
