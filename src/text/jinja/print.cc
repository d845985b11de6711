#include "text/jinja/print.h"

#include <algorithm>
#include <cmath>

#include "base/utf8.h"
#include "text/jinja/compare.h"
#include "text/tokenizer/unicode.h"

namespace hunch::text::jinja {
namespace {

using Kind = Value::Kind;

// fmt's shortest form switches to an exponent where Python's does.
std::string real_repr(double value) {
  Sandbox::spend(8);
  if (std::isnan(value)) return "nan";
  const std::string digits = fmt::format("{}", value);
  return digits.find_first_of(".ei") == std::string::npos ? digits + ".0" : digits;
}

// `escape` gives a character's replacement, or an empty string to keep it.
template <class Escape>
void print_quoted(const Text& text, char quote, Text& out, Escape escape) {
  Sandbox::spend(text.size() / 2);
  out.append({&quote, 1});
  size_t copied = 0;
  for (size_t at = 0; at < text.size();) {
    const utf8::Decoded decoded = utf8::decode(text.view().substr(at));
    const char32_t c = decoded.code_point;
    const std::string escaped =
        c == static_cast<uint8_t>(quote) || c == '\\' ? std::string{'\\', static_cast<char>(c)} : escape(c);
    if (!escaped.empty()) {
      Sandbox::spend(4);
      out.append(text, copied, at - copied);
      out.append(escaped, text.origin(at, decoded.length));
      copied = at + decoded.length;
    }
    at += decoded.length;
  }
  out.append(text, copied);
  out.append({&quote, 1});
}

std::string python_escape(uint32_t c) {
  if (c == '\n') return "\\n";
  if (c == '\r') return "\\r";
  if (c == '\t') return "\\t";
  const CharClass kind = classify(c);
  if (c == ' ' || (kind != CharClass::none && kind != CharClass::whitespace)) return {};
  if (c < 0x100) return fmt::format("\\x{:02x}", c);
  return c < 0x10000 ? fmt::format("\\u{:04x}", c) : fmt::format("\\U{:08x}", c);
}

std::string json_escape(uint32_t c, bool ensure_ascii) {
  if (c >= '\b' && c <= '\r' && c != '\v') return {'\\', "btnvfr"[c - '\b']};
  if (c >= ' ' && (c < 0x7f || !ensure_ascii)) return {};
  if (c < 0x10000) return fmt::format("\\u{:04x}", c);
  return fmt::format("\\u{:04x}\\u{:04x}", 0xd800 + ((c - 0x10000) >> 10), 0xdc00 + (c & 0x3ff));
}

void print_repr(const Value& value, Text& out, int depth);

void print_string_repr(const Value& value, Text& out) {
  const std::string_view bytes = value.as_string();
  const bool needs_double_quotes = bytes.find('\'') != bytes.npos && bytes.find('"') == bytes.npos;
  if (value.is_safe()) out.append("Markup(");
  print_quoted(value.as_text(), needs_double_quotes ? '"' : '\'', out, python_escape);
  if (value.is_safe()) out.append(")");
}

void print_items(const Items& items, std::string_view open, std::string_view close, Text& out, int depth) {
  out.append(open);
  for (size_t i = 0; i < items.size(); ++i) {
    if (i > 0) out.append(", ");
    print_repr(items[i], out, deeper(depth));
  }
  out.append(close);
}

void print_entries(const Dict& entries, std::string_view open, std::string_view close, Text& out, int depth) {
  out.append(open);
  std::string_view separator;
  for (const auto& [key, value] : entries) {
    out.append(std::exchange(separator, ", "));
    print_repr(key, out, deeper(depth));
    out.append(": ");
    print_repr(value, out, deeper(depth));
  }
  out.append(close);
}

void print_repr(const Value& value, Text& out, int depth) {
  switch (value.kind()) {
    case Kind::undefined:
      return out.append("Undefined");
    case Kind::none:
      return out.append("None");
    case Kind::boolean:
      return out.append(value.is_true() ? "True" : "False");
    case Kind::integer:
      return out.append(std::to_string(value.as_integer()));
    case Kind::real:
      return out.append(real_repr(value.as_real()));
    case Kind::string:
      return print_string_repr(value, out);
    case Kind::range:
      if (!value.label().empty()) return out.append(value.label());
      [[fallthrough]];
    case Kind::list:
      return print_items(value.as_items(), "[", "]", out, depth);
    case Kind::tuple:
      return print_items(value.as_items(), "(", value.as_items().size() == 1 ? ",)" : ")", out, depth);
    case Kind::view:
      out.append(value.label());
      return print_items(value.as_items(), "([", "])", out, depth);
    case Kind::dict:
      return print_entries(value.as_dict(), "{", "}", out, depth);
    case Kind::name_space:
      return print_entries(value.attributes(), "<Namespace {", "}>", out, depth);
    default:  // Python would print an address or its own internals
      fail(ErrorKind::unsupported, "printing {} is not supported", value.kind_name());
  }
}

class JsonPrinter {
 public:
  JsonPrinter(const JsonStyle& style, Text& out) : style_(style), out_(out) {}

  void write(const Value& value) {
    switch (value.kind()) {
      case Kind::none:
        return out_.append("null");
      case Kind::boolean:
        return out_.append(value.is_true() ? "true" : "false");
      case Kind::integer:
        return print(value, out_);
      case Kind::real:
        if (std::isfinite(value.as_real())) return print(value, out_);
        return out_.append(std::isnan(value.as_real()) ? "NaN" : value.as_real() > 0 ? "Infinity" : "-Infinity");
      case Kind::string:
        return print_quoted(value.as_text(), '"', out_,
                            [&](uint32_t c) { return json_escape(c, style_.ensure_ascii); });
      case Kind::list:
      case Kind::tuple:
      case Kind::range:  // Python refuses these three, but templates in circulation pass them
      case Kind::view:
      case Kind::generator:
        return write_members("[", "]", value.as_items().size(), [&](size_t i) { write(value.as_items()[i]); });
      case Kind::dict:
        return write_dict(value.as_dict());
      default:
        reject("cannot write {} as JSON", value.kind_name());
    }
  }

 private:
  void write_dict(const Dict& dict) {
    MeteredVector<Dict::Entry> entries(dict.begin(), dict.end());
    if (style_.sort_keys) sort_by_key(entries, false);
    write_members("{", "}", entries.size(), [&](size_t i) {
      const auto& [key, value] = entries[i];
      const std::string_view quote = key.is(Kind::string) ? "" : "\"";
      out_.append(quote);
      write(key);
      out_.append(quote);
      out_.append(style_.key_separator);
      write(value);
    });
  }

  template <class WriteMember>
  void write_members(std::string_view open, std::string_view close, size_t count, WriteMember write_member) {
    out_.append(open);
    depth_ = deeper(depth_);
    for (size_t i = 0; i < count; ++i) {
      if (i > 0) out_.append(style_.item_separator);
      break_line();
      write_member(i);
    }
    --depth_;
    if (count > 0) break_line();
    out_.append(close);
  }

  void break_line() {
    if (!style_.indent) return;
    out_.append("\n");
    for (int i = 0; i < depth_; ++i) out_.append(*style_.indent);
  }

  const JsonStyle& style_;
  Text& out_;
  int depth_ = 0;
};

}  // namespace

void print(const Value& value, Text& out) {
  if (value.is_string()) return out.append(value.as_text());
  if (value.is_defined()) print_repr(value, out, 0);
}

Value to_string(const Value& value) { return value.is_string() ? value : Value(to_text(value)); }

Text to_repr(const Value& value) {
  Text text;
  print_repr(value, text, 0);
  return text;
}

Text to_text(const Value& value) {
  Text text;
  print(value, text);
  return text;
}

void print_json(const Value& value, const JsonStyle& style, Text& out) { JsonPrinter(style, out).write(value); }

}  // namespace hunch::text::jinja
