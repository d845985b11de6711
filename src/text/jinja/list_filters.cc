// The filters that choose, order and group values.

#include <algorithm>

#include "text/jinja/access.h"
#include "text/jinja/builtins.h"
#include "text/jinja/casing.h"
#include "text/jinja/compare.h"
#include "text/jinja/operators.h"
#include "text/jinja/strings.h"

namespace hunch::text::jinja {
namespace {

using Kind = Value::Kind;
using Keyed = MeteredVector<Dict::Entry>;

Value as_generator(Items items) { return Value::list(std::move(items), Kind::generator); }

// The arguments that a filter passes on to a test or another filter.
Arguments arguments_from(const Call& call, size_t first) {
  const Items& positional = call.arguments.positional;
  return {Items(positional.begin() + std::min(first, positional.size()), positional.end()), call.arguments.keywords};
}

Value comparable(const Call& call, const Value& key) {
  return key.is_string() && !call.flag("case_sensitive") ? Value(change_case(key.as_text(), Casing::lower)) : key;
}

// Each item, after the key that it is compared by.
Keyed keyed_items(const Call& call, const Value& fallback = Value::none()) {
  const Value path = call.optional("attribute");
  Keyed keyed;
  for (const Value& item : iterate(call.self))
    keyed.emplace_back(comparable(call, follow_path(item, path, fallback)), item);
  return keyed;
}

Value sorted_items(Keyed keyed, bool descending) {
  sort_by_key(keyed, descending);
  Items items;
  for (const auto& entry : keyed) items.push_back(entry.second);
  return Value::list(std::move(items));
}

Value sort(const Call& call) {
  const Value attribute = call.optional("attribute");
  const Items paths = attribute.is_string() ? split(attribute, ",", -1) : Items{attribute};
  Keyed keyed;
  for (const Value& item : iterate(call.self)) {
    Items key;
    for (const Value& path : paths) key.push_back(comparable(call, follow_path(item, path)));
    keyed.emplace_back(Value::list(std::move(key)), item);
  }
  return sorted_items(std::move(keyed), call.flag("reverse"));
}

Value dict_sort(const Call& call) {
  const std::string_view by = call.optional_string("by").value_or("key");
  if (by != "key" && by != "value") reject("'dictsort' sorts by key or by value");
  Keyed keyed;
  for (const Value& pair : pairs(call.self.as_dict()))
    keyed.emplace_back(comparable(call, pair.as_items()[by == "key" ? 0 : 1]), pair);
  return sorted_items(std::move(keyed), call.flag("reverse"));
}

Value unique(const Call& call) {
  Dict seen;
  Items items;
  for (const auto& [key, item] : keyed_items(call)) {
    seen.set(key, {});
    if (seen.size() > items.size()) items.push_back(item);
  }
  return as_generator(std::move(items));
}

Value group_by(const Call& call) {
  const Value& path = call.required("attribute");
  const Value fallback = call.optional("default");
  Keyed keyed = keyed_items(call, fallback);
  sort_by_key(keyed, false);
  Items groups;
  for (size_t start = 0, at = 0; start < keyed.size(); start = at) {
    Items members;
    do {
      members.push_back(keyed[at++].second);
    } while (at < keyed.size() && equal(keyed[at].first, keyed[start].first));
    groups.push_back(Value::list({follow_path(keyed[start].second, path, fallback), Value::list(std::move(members))},
                                 Kind::tuple, "group"));
  }
  return Value::list(std::move(groups));
}

template <Operator kBeats>
Value extreme(const Call& call) {
  const Keyed keyed = keyed_items(call);
  size_t best = 0;
  for (size_t i = 1; i < keyed.size(); ++i) {
    if (apply(kBeats, keyed[i].first, keyed[best].first).is_true()) best = i;
  }
  return keyed.empty() ? Value() : keyed[best].second;
}

Value sum(const Call& call) {
  Value total = call.optional("start", Value::integer(0));
  const Value path = call.optional("attribute");
  for (const Value& item : iterate(call.self)) total = apply(Operator::add, total, follow_path(item, path));
  return total;
}

Value default_value(const Call& call) {
  const bool keep = call.flag("boolean") ? call.self.is_true() : call.self.is_defined();
  return keep ? call.self : call.optional("default_value", Value::string(""));
}

Value first(const Call& call) {
  if (call.self.is_indexable() && !call.self.is_safe()) return get_item(call.self, Value::integer(0));
  const Items items = call.self.is(Kind::generator) ? call.self.consume(1) : iterate(call.self);
  return items.empty() ? Value() : items.front();
}

Value last(const Call& call) {
  return get_item(call.self.is_indexable() ? call.self : Value::list(iterate(call.self)), Value::integer(-1));
}

Value reverse(const Call& call) {
  if (call.self.is_string()) return get_slice(call.self, Value::none(), Value::none(), Value::integer(-1));
  Items items = iterate(call.self);
  std::reverse(items.begin(), items.end());
  return Value::list(std::move(items), call.self.is(Kind::generator) ? Kind::list : Kind::generator);
}

int64_t positive_count(const Call& call, std::string_view parameter) {
  const int64_t count = call.required(parameter).as_integer();
  if (count < 1) reject("'{}' needs a count of 1 or more", call.builtin.name);
  return count;
}

Value batch(const Call& call) {
  const size_t size = positive_count(call, "linecount");
  const Value fill = call.optional("fill_with");
  const Items items = iterate(call.self);
  Items batches;
  for (size_t start = 0; start < items.size(); start += size) {
    Items members(items.begin() + start, items.begin() + start + std::min(size, items.size() - start));
    if (!fill.is_none()) {
      check_item_count(size);
      members.resize(size, fill);
    }
    batches.push_back(Value::list(std::move(members)));
  }
  return as_generator(std::move(batches));
}

Value slice(const Call& call) {
  const size_t count = positive_count(call, "slices");
  check_item_count(count);
  const Value fill = call.optional("fill_with");
  const Items items = iterate(call.self);
  Items slices;
  for (auto start = items.begin(); slices.size() < count;) {
    const bool is_longer = slices.size() < items.size() % count;
    const auto end = start + items.size() / count + is_longer;
    Items members(std::exchange(start, end), end);
    if (!is_longer && !fill.is_none()) members.push_back(fill);
    slices.push_back(Value::list(std::move(members)));
  }
  return as_generator(std::move(slices));
}

Value map(const Call& call) {
  if (!call.self.is_true()) return as_generator({});
  Items items = iterate(call.self);
  if (call.arguments.positional.empty()) {
    const Value* fallback = call.arguments.keyword("default");
    for (Value& item : items)
      item = follow_path(item, call.required("attribute"), fallback ? *fallback : Value::none());
    return as_generator(std::move(items));
  }
  const Builtin& filter = filter_named(call.arguments.positional[0].as_string());
  // A string's items are strings, so only the number of arguments bounds this recursion.
  if (filter.run == map && call.arguments.positional.size() > kMaxNesting)
    reject("'map' nests more than {} deep", kMaxNesting);
  const Arguments arguments = arguments_from(call, 1);
  for (Value& item : items) item = invoke(filter, item, arguments);
  return as_generator(std::move(items));
}

enum class Keep { passing, failing };
enum class Subject { item, attribute };

template <Keep kKeep, Subject kSubject>
Value select(const Call& call) {
  if (!call.self.is_true()) return as_generator({});
  const Items& positional = call.arguments.positional;
  const size_t test_position = kSubject == Subject::attribute ? 1 : 0;
  const Builtin* test =
      test_position < positional.size() ? &test_named(positional[test_position].as_string()) : nullptr;
  const Arguments arguments = arguments_from(call, test_position + 1);
  Items kept;
  for (const Value& item : iterate(call.self)) {
    Value subject = kSubject == Subject::attribute ? follow_path(item, call.required("attribute")) : item;
    if (test) subject = invoke(*test, subject, arguments);
    if (subject.is_true() == (kKeep == Keep::passing)) kept.push_back(item);
  }
  return as_generator(std::move(kept));
}

// Unlike a dot, this never falls back to a dict's key.
Value attribute(const Call& call) {
  const Value& name = call.required("name");
  if (call.self.is(Kind::dict) && !find_method(Kind::dict, name.as_string())) return {};
  return get_attribute(call.self, name);
}

Value count(const Call& call) { return Value::integer(length(call.self)); }

constexpr Builtin kListFilters[] = {
    {"attr", attribute, {"name"}},
    {"batch", batch, {"linecount", "fill_with"}},
    {"count", count},
    {"d", default_value, {"default_value", "boolean"}},
    {"default", default_value, {"default_value", "boolean"}},
    {"dictsort", dict_sort, {"case_sensitive", "by", "reverse"}},
    {"first", first},
    {"groupby", group_by, {"attribute", "default", "case_sensitive"}},
    {"items",
     [](const Call& call) { return as_generator(call.self.is_defined() ? pairs(call.self.as_dict()) : Items()); }},
    {"last", last},
    {"length", count},
    {"list", [](const Call& call) { return Value::list(iterate(call.self)); }},
    {"map", map, {"attribute"}, true},
    {"max", extreme<Operator::greater>, {"case_sensitive", "attribute"}},
    {"min", extreme<Operator::less>, {"case_sensitive", "attribute"}},
    {"reject", select<Keep::failing, Subject::item>, {}, true},
    {"rejectattr", select<Keep::failing, Subject::attribute>, {"attribute"}, true},
    {"reverse", reverse},
    {"select", select<Keep::passing, Subject::item>, {}, true},
    {"selectattr", select<Keep::passing, Subject::attribute>, {"attribute"}, true},
    {"slice", slice, {"slices", "fill_with"}},
    {"sort", sort, {"reverse", "case_sensitive", "attribute"}},
    {"sum", sum, {"attribute", "start"}},
    {"unique", unique, {"case_sensitive", "attribute"}},
};

}  // namespace

Table list_filters() { return kListFilters; }

}  // namespace hunch::text::jinja
