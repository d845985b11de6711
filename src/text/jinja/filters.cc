#include "text/jinja/access.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/print.h"
#include "text/jinja/strings.h"

namespace hunch::text::jinja {
namespace {

using Kind = Value::Kind;

Items items_of(const Call& call) { return iterate(call.self, call.context.budget); }

// Runs a string method on the value as text.
Value through_method(const Call& call, std::string_view name) {
  const Value text = paid(Value(to_text(call.self)), call.context.budget);
  return invoke(*find_method(Kind::string, name), text, call.arguments, call.context);
}

Value like_method(const Call& call) { return through_method(call, call.builtin.name); }

// Follows a path such as "function.name". A part made of digits is an index.
Value follow_path(Value value, const Value& path, Budget& budget) {
  if (!path.is(Kind::string)) return get_item(value, path, budget);
  budget.spend_on_bytes(path.as_text().size());
  for (const Text& part : split(path.as_text(), ".", -1)) {
    const std::string name(part.view());
    const bool is_index = !name.empty() && name.size() < 10 && name.find_first_not_of("0123456789") == name.npos;
    value = get_item(value, is_index ? Value::integer(std::stoi(name)) : Value(part), budget);
  }
  return value;
}

// The arguments that a filter passes on to a test or another filter.
Arguments arguments_from(const Call& call, size_t first) {
  const Items& positional = call.arguments.positional;
  return {Items(positional.begin() + std::min(first, positional.size()), positional.end()), call.arguments.keywords};
}

Value default_value(const Call& call) {
  const bool keep = call.optional("boolean").is_true() ? call.self.is_true() : call.self.is_defined();
  return keep ? call.self : call.optional("default_value", Value::string(""));
}

Value first(const Call& call) {
  const Items items = items_of(call);
  return items.empty() ? Value() : items.front();
}

Value last(const Call& call) {
  const Items items = items_of(call);
  return items.empty() ? Value() : items.back();
}

Value dict_items(const Call& call) {
  return Value::list(call.self.is_defined() ? pairs(call.self.as_entries()) : Items(), Kind::generator);
}

Value join(const Call& call) {
  const Text separator = to_text(call.optional("d", Value()));
  const Value path = call.optional("attribute");
  const Items items = items_of(call);
  Text text;
  for (size_t i = 0; i < items.size(); ++i) {
    if (i > 0) text.append(separator);
    print(path.is(Kind::none) ? items[i] : follow_path(items[i], path, call.context.budget), text);
  }
  return Value(std::move(text));
}

Value map(const Call& call) {
  if (!call.self.is_true()) return Value::list({}, Kind::generator);
  Items items = items_of(call);
  if (call.arguments.positional.empty()) {
    const Value* fallback = call.arguments.keyword("default");
    for (Value& item : items) {
      item = follow_path(item, call.required("attribute"), call.context.budget);
      if (!item.is_defined() && fallback && !fallback->is(Kind::none)) item = *fallback;
    }
    return Value::list(std::move(items), Kind::generator);
  }
  const Builtin& filter = filter_named(call.arguments.positional[0].as_text().view());
  // A string's items are strings, so only the number of arguments would bound this recursion.
  if (filter.run == map) fail(ErrorKind::unsupported, "'map' as the filter of 'map' is not supported");
  const Arguments arguments = arguments_from(call, 1);
  size_t bytes = 0;
  for (Value& item : items) {
    item = invoke(filter, item, arguments, call.context);
    // Each result may be large, so the total cannot wait for Value::list to check it.
    bytes += item.deep_size();
    Value::check_size(bytes);
  }
  return Value::list(std::move(items), Kind::generator);
}

enum class Keep { passing, failing };
enum class Subject { item, attribute };

template <Keep kKeep, Subject kSubject>
Value select(const Call& call) {
  if (!call.self.is_true()) return Value::list({}, Kind::generator);
  const Items& positional = call.arguments.positional;
  const size_t test_position = kSubject == Subject::attribute ? 1 : 0;
  const Builtin* test = nullptr;
  if (test_position < positional.size()) test = &test_named(positional[test_position].as_text().view());
  const Arguments arguments = arguments_from(call, test_position + 1);
  Items kept;
  for (const Value& item : items_of(call)) {
    Value subject = item;
    if (kSubject == Subject::attribute) subject = follow_path(item, call.required("attribute"), call.context.budget);
    if (test) subject = invoke(*test, subject, arguments, call.context);
    if (subject.is_true() == (kKeep == Keep::passing)) kept.push_back(item);
  }
  return Value::list(std::move(kept), Kind::generator);
}

// Hugging Face's version, which is json.dumps and escapes no HTML.
Value to_json(const Call& call) {
  JsonStyle style = {.ensure_ascii = call.optional("ensure_ascii").is_true(),
                     .sort_keys = call.optional("sort_keys").is_true()};
  Value indent = call.optional("indent");
  if (indent.is_integral()) indent = apply(Operator::multiply, Value::string(" "), indent, call.context.budget);
  if (!indent.is(Kind::none)) style.indent = indent.as_text();

  Value separators = call.optional("separators");
  if (separators.is(Kind::none))
    separators = Value::list({Value::string(style.indent ? "," : ", "), Value::string(": ")});
  if (separators.as_items().size() != 2) fail(ErrorKind::invalid_argument, "'tojson' needs two separators");
  style.item_separator = separators.as_items()[0].as_text();
  style.key_separator = separators.as_items()[1].as_text();

  Text text;
  print_json(call.self, style, text);
  return Value(std::move(text));
}

Value count(const Call& call) { return Value::integer(length(call.self)); }

constexpr Builtin kFilters[] = {
    {"capitalize", like_method},
    {"count", count},
    {"d", default_value, {"default_value", "boolean"}},
    {"default", default_value, {"default_value", "boolean"}},
    {"first", first},
    {"items", dict_items},
    {"join", join, {"d", "attribute"}},
    {"last", last},
    {"length", count},
    {"list", [](const Call& call) { return Value::list(items_of(call)); }},
    {"lower", like_method},
    {"map", map, {"attribute"}, true},
    {"reject", select<Keep::failing, Subject::item>, {}, true},
    {"rejectattr", select<Keep::failing, Subject::attribute>, {"attribute"}, true},
    {"replace", like_method, {"old", "new", "count"}},
    {"select", select<Keep::passing, Subject::item>, {}, true},
    {"selectattr", select<Keep::passing, Subject::attribute>, {"attribute"}, true},
    {"string", [](const Call& call) { return Value(to_text(call.self)); }},
    {"tojson", to_json, {"ensure_ascii", "indent", "separators", "sort_keys"}},
    {"trim", [](const Call& call) { return through_method(call, "strip"); }, {"chars"}},
    {"upper", like_method},
};

}  // namespace

const Builtin& filter_named(std::string_view name) {
  const Builtin* filter = find_in(kFilters, name);
  if (!filter) fail(ErrorKind::unsupported, "the filter '{}' is not supported", name);
  return *filter;
}

}  // namespace hunch::text::jinja
