// The filters that read or write text.

#include <algorithm>

#include "base/utf8.h"
#include "text/jinja/access.h"
#include "text/jinja/builtins.h"
#include "text/jinja/casing.h"
#include "text/jinja/format.h"
#include "text/jinja/json_reader.h"
#include "text/jinja/operators.h"
#include "text/jinja/print.h"
#include "text/jinja/strings.h"
#include "text/tokenizer/unicode.h"

namespace hunch::text::jinja {
namespace {

template <Casing kCasing>
Value case_filter(const Call& call) {
  return Value(change_case(to_text(call.self), kCasing), call.self.is_safe() && kCasing != Casing::jinja_title);
}

Value trim(const Call& call) {
  const Value text = to_string(call.self);
  return part_of(text, strip(text.as_string(), Side::both, call.optional_string("chars")));
}

Value center(const Call& call) {
  return invoke(*find_method(Value::Kind::string, "center"), to_string(call.self),
                {{Value::integer(call.integer("width", 80))}});
}

Value replace_filter(const Call& call) {
  return Value(replace(to_text(call.self), to_text(call.required("old")).view(), to_text(call.required("new")),
                       call.integer("count", -1)));
}

Value format_filter(const Call& call) {
  const auto& [positional, keywords] = call.arguments;
  if (!positional.empty() && keywords.size() > 0) reject("'format' takes positional or keyword arguments, not both");
  return format_with_percent(to_string(call.self),
                             keywords.size() > 0 ? Value::dict(keywords) : Value::tuple(positional));
}

// A string, or a number of spaces.
Text indentation(const Value& width) {
  return width.is_string() ? width.as_text() : repeat(Text(" "), width.as_integer());
}

Value indent(const Call& call) {
  const Text prefix = indentation(call.optional("width", Value::integer(4)));
  const bool indents_blank_lines = call.flag("blank");
  Text text = call.self.as_text();
  text.append("\n");
  Text out = call.flag("first") ? prefix : Text();
  const Items lines = split_lines(Value(std::move(text)), true);
  for (size_t i = 0; i < lines.size(); ++i) {
    const Value line = split_lines(lines[i], false)[0];
    if (i > 0) {
      const Text& previous = lines[i - 1].as_text();
      out.append("\n", previous.origin(previous.size() - 1));
      if (indents_blank_lines || line.is_true()) out.append(prefix);
    }
    out.append(line.as_text());
  }
  return Value(std::move(out), call.self.is_safe());
}

Value truncate_filter(const Call& call) {
  const int64_t most = call.integer("length", 255);
  const int64_t leeway = call.integer("leeway", 5);
  const Value ending = call.optional("end", Value::string("..."));
  if (most < length(ending) || leeway < 0) reject("'truncate' needs room for its ending, and a leeway of 0 or more");
  if (length(call.self) - most <= leeway) return call.self;
  Value kept = get_slice(call.self, Value::none(), Value::integer(most - length(ending)), Value::none());
  if (!call.flag("killwords")) kept = split_from_right(kept, " ", 1)[0];
  return apply(Operator::add, kept, ending);
}

Value word_count(const Call& call) {
  const Text text = to_text(call.self);
  Sandbox::spend(text.size());
  int64_t count = 0;
  bool in_word = false;
  for (std::string_view rest = text.view(); !rest.empty();) {
    const utf8::Decoded next = utf8::decode(rest);
    const CharClass kind = classify(next.code_point);
    const bool was_in_word =
        std::exchange(in_word, kind == CharClass::letter || kind == CharClass::digit || next.code_point == '_');
    count += in_word && !was_in_word;
    rest.remove_prefix(next.length);
  }
  return Value::integer(count);
}

Value join(const Call& call) {
  const Text separator = to_text(call.optional("d", Value()));
  const Value path = call.optional("attribute");
  const Items items = iterate(call.self);
  Text text;
  for (size_t i = 0; i < items.size(); ++i) {
    if (i > 0) text.append(separator);
    print(follow_path(items[i], path), text);
  }
  return Value(std::move(text));
}

// Hugging Face's version, which is json.dumps and escapes no HTML.
Value to_json(const Call& call) {
  JsonStyle style = {.ensure_ascii = call.flag("ensure_ascii"), .sort_keys = call.flag("sort_keys")};
  if (const Value width = call.optional("indent"); !width.is_none()) style.indent = indentation(width);
  style.item_separator = Text(style.indent ? "," : ", ");
  style.key_separator = Text(": ");
  if (const Value given = call.optional("separators"); !given.is_none()) {
    const Items separators = iterate(given);
    if (separators.size() != 2) reject("'tojson' needs two separators");
    style.item_separator = separators[0].as_text();
    style.key_separator = separators[1].as_text();
  }
  Text text;
  print_json(call.self, style, text);
  return Value(std::move(text));
}

// Every string in the result is as untrusted as the least trusted byte of the JSON.
Value from_json(const Call& call) {
  const Text& json = call.self.as_text();
  return read_json(json.view(), json.origin(0, json.size()), "the input of 'from_json'");
}

constexpr Builtin kTextFilters[] = {
    {"capitalize", case_filter<Casing::capitalized>},
    {"center", center, {"width"}},
    {"e", [](const Call& call) { return escape(call.self); }},
    {"escape", [](const Call& call) { return escape(call.self); }},
    {"forceescape", [](const Call& call) { return escape(Value(to_text(call.self))); }},
    {"format", format_filter, {}, true},
    {"from_json", from_json},
    {"indent", indent, {"width", "first", "blank"}},
    {"join", join, {"d", "attribute"}},
    {"lower", case_filter<Casing::lower>},
    {"replace", replace_filter, {"old", "new", "count"}},
    {"safe", [](const Call& call) { return Value(to_text(call.self), true); }},
    {"string", [](const Call& call) { return to_string(call.self); }},
    {"title", case_filter<Casing::jinja_title>},
    {"tojson", to_json, {"ensure_ascii", "indent", "separators", "sort_keys"}},
    {"trim", trim, {"chars"}},
    {"truncate", truncate_filter, {"length", "killwords", "end", "leeway"}},
    {"upper", case_filter<Casing::upper>},
    {"wordcount", word_count},
};

}  // namespace

Table text_filters() { return kTextFilters; }

}  // namespace hunch::text::jinja
