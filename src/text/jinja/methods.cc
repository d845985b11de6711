// The methods of Python's strings and dicts.

#include "text/jinja/access.h"
#include "text/jinja/builtins.h"
#include "text/jinja/strings.h"

namespace hunch::text::jinja {
namespace {

using Kind = Value::Kind;

template <Side kSide>
Value strip_method(const Call& call) {
  const Text& text = call.self.as_text();
  const std::string_view kept = strip(text.view(), kSide, call.optional_string("chars"));
  return Value(text.substr(kept.data() - text.view().data(), kept.size()));
}

template <Casing kCasing>
Value case_method(const Call& call) {
  return Value(change_case(call.self.as_text(), kCasing));
}

template <Side kSide>
Value has_affix(const Call& call) {
  const std::string_view text = call.self.as_text().view();
  const Value& given = call.required("affix");
  for (const Value& choice : given.is(Kind::tuple) ? given.as_items() : Items{given}) {
    const std::string_view affix = choice.as_text().view();
    call.context.budget.spend_on_bytes(affix.size());
    if (kSide == Side::left ? text.starts_with(affix) : text.ends_with(affix)) return Value::boolean(true);
  }
  return Value::boolean(false);
}

// The most splits or replacements to make; -1 for all.
int64_t limit(const Call& call, std::string_view parameter) {
  const Value most = call.optional(parameter);
  return most.is(Kind::none) ? -1 : most.as_integer();
}

Value split_method(const Call& call) {
  Items parts;
  for (Text& part : split(call.self.as_text(), call.optional_string("sep"), limit(call, "maxsplit"))) {
    parts.emplace_back(std::move(part));
  }
  return Value::list(std::move(parts));
}

Value replace_method(const Call& call) {
  return Value(replace(call.self.as_text(), call.required("old").as_text().view(), call.required("new").as_text(),
                       limit(call, "count")));
}

Value join_method(const Call& call) {
  const Items parts = iterate(call.required("iterable"), call.context.budget);
  Text text;
  for (size_t i = 0; i < parts.size(); ++i) {
    if (i > 0) text.append(call.self.as_text());
    text.append(parts[i].as_text());
  }
  return Value(std::move(text));
}

Value get_method(const Call& call) {
  const auto* entry = find_key(call.self.as_entries(), call.required("key"), call.context.budget);
  return entry ? entry->second : call.optional("default");
}

Value values_method(const Call& call) {
  Items values;
  for (const auto& entry : call.self.as_entries()) values.push_back(entry.second);
  return Value::list(std::move(values));
}

constexpr Builtin kStringMethods[] = {
    {"capitalize", case_method<Casing::capitalized>},
    {"endswith", has_affix<Side::right>, {"affix"}},
    {"join", join_method, {"iterable"}},
    {"lower", case_method<Casing::lower>},
    {"lstrip", strip_method<Side::left>, {"chars"}},
    {"replace", replace_method, {"old", "new", "count"}},
    {"rstrip", strip_method<Side::right>, {"chars"}},
    {"split", split_method, {"sep", "maxsplit"}},
    {"startswith", has_affix<Side::left>, {"affix"}},
    {"strip", strip_method<Side::both>, {"chars"}},
    {"upper", case_method<Casing::upper>},
};

constexpr Builtin kDictMethods[] = {
    {"get", get_method, {"key", "default"}},
    {"items", [](const Call& call) { return Value::list(pairs(call.self.as_entries())); }},
    {"keys", [](const Call& call) { return Value::list(iterate(call.self, call.context.budget)); }},
    {"values", values_method},
};

}  // namespace

const Builtin* find_method(Kind kind, std::string_view name) {
  if (kind == Kind::string) return find_in(kStringMethods, name);
  return kind == Kind::dict ? find_in(kDictMethods, name) : nullptr;
}

}  // namespace hunch::text::jinja
