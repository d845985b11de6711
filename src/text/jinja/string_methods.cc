// The methods of Python's strings. Those of a safe string give safe strings, and escape what they add.

#include <algorithm>

#include "base/utf8.h"
#include "text/jinja/access.h"
#include "text/jinja/builtins.h"
#include "text/jinja/casing.h"
#include "text/jinja/format.h"
#include "text/jinja/strings.h"
#include "text/tokenizer/unicode.h"

namespace hunch::text::jinja {
namespace {

Value like_self(const Call& call, Text text) { return Value(std::move(text), call.self.is_safe()); }

Text addition(const Call& call, const Value& value) { return (call.self.is_safe() ? escape(value) : value).as_text(); }

template <Side kSide>
Value strip_method(const Call& call) {
  return part_of(call.self, strip(call.self.as_string(), kSide, call.optional_string("chars")));
}

template <Casing kCasing>
Value case_method(const Call& call) {
  return like_self(call, change_case(call.self.as_text(), kCasing));
}

// The part between the arguments `start` and `end`. Nothing if they cross, where not even "" is found.
std::optional<std::string_view> window(const Call& call) {
  const std::string_view text = call.self.as_string();
  if (!call.given("start")) return text;
  const int64_t size = count_characters(text);
  const auto resolve = [&](int64_t index) { return index < 0 ? std::max<int64_t>(0, index + size) : index; };
  const int64_t start = resolve(call.integer("start", 0));
  const int64_t end = std::min(size, resolve(call.integer("end", size)));
  if (start > end) return std::nullopt;
  return text.substr(0, character_offset(text, end)).substr(character_offset(text, start));
}

bool has_affix(std::string_view text, std::string_view affix, Side side) {
  Sandbox::spend_on_comparing(affix.size());
  return side == Side::left ? text.starts_with(affix) : text.ends_with(affix);
}

template <Side kSide>
Value affix_test(const Call& call) {
  const auto text = window(call);
  const Value& given = call.required("affix");
  for (const Value& choice : given.is(Value::Kind::tuple) ? given.as_items() : Items{given}) {
    if (text && has_affix(*text, choice.as_string(), kSide)) return Value::boolean(true);
  }
  return Value::boolean(false);
}

template <Side kSide>
Value remove_affix(const Call& call) {
  const std::string_view text = call.self.as_string();
  const std::string_view affix = call.required("affix").as_string();
  if (!has_affix(text, affix, kSide)) return call.self;
  return part_of(call.self, text.substr(kSide == Side::left ? affix.size() : 0, text.size() - affix.size()));
}

size_t find_from(std::string_view text, std::string_view part, Side side) {
  return side == Side::left ? find(text, part) : find_last(text, part);
}

template <Side kSide>
Value find_substring(const Call& call) {
  const auto text = window(call);
  if (!text) return Value::integer(-1);
  const size_t at = find_from(*text, call.required("sub").as_string(), kSide);
  if (at == kNotFound) return Value::integer(-1);
  const std::string_view whole = call.self.as_string();
  return Value::integer(count_characters(whole.substr(0, text->data() - whole.data() + at)));
}

template <Side kSide>
Value index_method(const Call& call) {
  Value found = find_substring<kSide>(call);
  if (found.as_integer() < 0) reject("'{}' did not find the substring", call.builtin.name);
  return found;
}

Value count_method(const Call& call) {
  const auto text = window(call);
  const std::string_view part = call.required("sub").as_string();
  if (!text) return Value::integer(0);
  if (part.empty()) return Value::integer(count_characters(*text) + 1);
  int64_t count = 0;
  for (size_t at = find(*text, part); at != kNotFound; at = find(*text, part, at + part.size())) ++count;
  return Value::integer(count);
}

template <Side kSide>
Value partition(const Call& call) {
  const std::string_view text = call.self.as_string();
  const std::string_view separator = call.required("sep").as_string();
  if (separator.empty()) reject("partition needs a separator that is not empty");
  const size_t found = find_from(text, separator, kSide);
  const size_t at = found != kNotFound ? found : kSide == Side::left ? text.size() : 0;
  const size_t size = found != kNotFound ? separator.size() : 0;
  return Value::tuple({part_of(call.self, text.substr(0, at)), part_of(call.self, text.substr(at, size)),
                       part_of(call.self, text.substr(at + size))});
}

template <Items (*kSplit)(const Value&, std::optional<std::string_view>, int64_t)>
Value split_method(const Call& call) {
  return Value::list(kSplit(call.self, call.optional_string("sep"), call.integer("maxsplit", -1)));
}

Value replace_method(const Call& call) {
  return like_self(call, replace(call.self.as_text(), call.required("old").as_string(),
                                 addition(call, call.required("new")), call.integer("count", -1)));
}

Value join_method(const Call& call) {
  const Items parts = iterate(call.required("iterable"));
  Text text;
  for (size_t i = 0; i < parts.size(); ++i) {
    if (i > 0) text.append(call.self.as_text());
    text.append(addition(call, parts[i]));
  }
  return like_self(call, std::move(text));
}

int64_t spare_width(const Call& call) {
  const int64_t size = length(call.self);
  return std::max(size, call.required("width").as_integer()) - size;
}

// `kSide` is where the text goes.
template <Side kSide>
Value justify(const Call& call) {
  const Value fill = call.optional("fillchar", Value::string(" "));
  if (length(fill) != 1) reject("'{}' fills with exactly one character", call.builtin.name);
  const int64_t spare = spare_width(call);
  const int64_t centered = spare / 2 + (spare & call.required("width").as_integer() & 1);
  const int64_t before = kSide == Side::left ? 0 : kSide == Side::right ? spare : centered;
  return like_self(call, pad(call.self.as_text(), addition(call, fill), before, spare - before));
}

Value zero_fill(const Call& call) {
  const Text& text = call.self.as_text();
  Text result = text.substr(0, text.view().starts_with('-') || text.view().starts_with('+') ? 1 : 0);
  result.append(pad(text.substr(result.size()), Text("0"), spare_width(call), 0));
  return like_self(call, std::move(result));
}

bool is_letter(char32_t c) { return classify(c) == CharClass::letter; }
bool is_digit(char32_t c) { return classify(c) == CharClass::digit; }
bool is_letter_or_digit(char32_t c) { return is_letter(c) || is_digit(c); }
bool is_ascii(char32_t c) { return c < 0x80; }

template <bool (*kHolds)(char32_t), bool kIfEmpty = false>
Value all_characters(const Call& call) {
  for (std::string_view rest = call.self.as_string(); !rest.empty();) {
    Sandbox::spend(1);
    const utf8::Decoded next = utf8::decode(rest);
    if (!kHolds(next.code_point)) return Value::boolean(false);
    rest.remove_prefix(next.length);
  }
  return Value::boolean(kIfEmpty || call.self.is_true());
}

constexpr Builtin kMethods[] = {
    {"capitalize", case_method<Casing::capitalized>},
    {"casefold", case_method<Casing::folded>},
    {"center", justify<Side::both>, {"width", "fillchar"}},
    {"count", count_method, {"sub", "start", "end"}},
    {"endswith", affix_test<Side::right>, {"affix", "start", "end"}},
    {"find", find_substring<Side::left>, {"sub", "start", "end"}},
    {"format", [](const Call& call) { return format_with_braces(call.self, call.arguments); }, {}, true},
    {"index", index_method<Side::left>, {"sub", "start", "end"}},
    {"isalnum", all_characters<is_letter_or_digit>},
    {"isalpha", all_characters<is_letter>},
    {"isascii", all_characters<is_ascii, true>},
    {"isdecimal", all_characters<is_digit>},
    {"isdigit", all_characters<is_digit>},
    {"islower", [](const Call& call) { return Value::boolean(is_all_in_case(call.self.as_string(), Casing::lower)); }},
    {"isnumeric", all_characters<is_digit>},
    {"isspace", all_characters<is_whitespace>},
    {"isupper", [](const Call& call) { return Value::boolean(is_all_in_case(call.self.as_string(), Casing::upper)); }},
    {"join", join_method, {"iterable"}},
    {"ljust", justify<Side::left>, {"width", "fillchar"}},
    {"lower", case_method<Casing::lower>},
    {"lstrip", strip_method<Side::left>, {"chars"}},
    {"partition", partition<Side::left>, {"sep"}},
    {"removeprefix", remove_affix<Side::left>, {"affix"}},
    {"removesuffix", remove_affix<Side::right>, {"affix"}},
    {"replace", replace_method, {"old", "new", "count"}},
    {"rfind", find_substring<Side::right>, {"sub", "start", "end"}},
    {"rindex", index_method<Side::right>, {"sub", "start", "end"}},
    {"rjust", justify<Side::right>, {"width", "fillchar"}},
    {"rpartition", partition<Side::right>, {"sep"}},
    {"rsplit", split_method<split_from_right>, {"sep", "maxsplit"}},
    {"rstrip", strip_method<Side::right>, {"chars"}},
    {"split", split_method<split>, {"sep", "maxsplit"}},
    {"splitlines",
     [](const Call& call) { return Value::list(split_lines(call.self, call.flag("keepends"))); },
     {"keepends"}},
    {"startswith", affix_test<Side::left>, {"affix", "start", "end"}},
    {"strip", strip_method<Side::both>, {"chars"}},
    {"swapcase", case_method<Casing::swapped>},
    {"title", case_method<Casing::title>},
    {"upper", case_method<Casing::upper>},
    {"zfill", zero_fill, {"width"}},
};

}  // namespace

Table string_methods() { return kMethods; }

}  // namespace hunch::text::jinja
