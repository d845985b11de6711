#include "text/jinja/format.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <string>

#include "text/jinja/access.h"
#include "text/jinja/numbers.h"
#include "text/jinja/print.h"
#include "text/jinja/strings.h"

namespace hunch::text::jinja {
namespace {

using Kind = Value::Kind;

constexpr int64_t kMaxPrecision = 500;  // of a number

bool is_one_of(char c, std::string_view choices) { return choices.find(c) != std::string_view::npos; }

// How to write one value. Both kinds of formatting come down to this.
struct Field {
  Text fill{" "};
  char align = 0;
  char sign = 0;
  bool alternate = false;
  int64_t width = 0;
  char grouping = 0;
  int64_t precision = -1;
  char type = 0;
};

// A place in a pattern.
struct Scanner {
  bool done() const { return at >= text.size(); }
  // The next character if it is among `choices`, and otherwise 0.
  char take(std::string_view choices) { return !done() && is_one_of(text[at], choices) ? text[at++] : '\0'; }
  std::string_view take_until(std::string_view stops) {
    const size_t start = at;
    at = std::min(text.find_first_of(stops, at), text.size());
    return text.substr(start, at - start);
  }
  int64_t take_number() {
    int64_t number = 0;
    while (const char digit = take("0123456789")) number = std::min<int64_t>(number * 10 + digit - '0', 1 << 30);
    return number;
  }

  std::string_view text;
  size_t at = 0;
};

std::string integer_digits(uint64_t magnitude, const Field& field) {
  if (field.type == 'x') return fmt::format("{:x}", magnitude);
  if (field.type == 'X') return fmt::format("{:X}", magnitude);
  if (field.type == 'o') return fmt::format("{:o}", magnitude);
  return field.type == 'b' ? fmt::format("{:b}", magnitude) : std::to_string(magnitude);
}

std::string real_digits(double magnitude, const Field& field) {
  if (field.type == 0 && field.precision < 0) return std::string(to_text(Value::real(magnitude)).view());
  if (field.type != 0 && !is_one_of(field.type, "eEfFgG%")) reject("cannot format a float as '{}'", field.type);
  const int64_t precision = field.precision < 0 ? 6 : field.precision;
  Sandbox::spend(200 + 4 * precision);
  const char type = field.type == '%' ? 'f' : field.type == 0 ? 'g' : field.type;
  std::string digits =
      fmt::format(fmt::runtime(fmt::format("{{:{}.{}{}}}", field.alternate ? "#" : "", precision, type)),
                  field.type == '%' ? magnitude * 100 : magnitude);
  if (field.type == 0 && digits.find_first_of(".en") == std::string::npos) digits += ".0";
  return field.type == '%' ? digits + '%' : digits;
}

Text align(const Text& text, const Field& field, char fallback) {
  const int64_t spare = std::max<int64_t>(0, field.width - count_characters(text.view()));
  const char side = field.align != 0 ? field.align : fallback;
  const int64_t before = side == '<' ? 0 : side == '^' ? spare / 2 : spare;
  return pad(text, field.fill, before, spare - before);
}

Text write_string(const Text& text, const Field& field) {
  return align(field.precision < 0 ? text : text.substr(0, character_offset(text.view(), field.precision)), field, '<');
}

Text write_number(const Value& number, Field field) {
  if (field.precision > kMaxPrecision) reject("a number is formatted with more than {} digits", kMaxPrecision);
  const bool is_whole = number.is_integral() && (field.type == 0 || is_one_of(field.type, "dxXob"));
  const bool is_negative = std::signbit(number.as_real()) && !std::isnan(number.as_real());
  std::string digits;
  if (is_whole) {
    const auto bits = static_cast<uint64_t>(number.as_integer());
    digits = integer_digits(is_negative ? 0 - bits : bits, field);
    digits.insert(0, std::max<int64_t>(0, field.precision - std::ssize(digits)), '0');
  } else {
    digits = real_digits(std::abs(number.as_real()), field);
  }
  const bool has_base = is_one_of(field.type, "xXob");
  if (field.grouping != 0) {
    const int64_t group = has_base ? 4 : 3;
    const int64_t whole = is_whole ? digits.size() : std::min(digits.find_first_not_of("0123456789"), digits.size());
    for (int64_t at = whole - group; at > 0; at -= group) digits.insert(at, 1, field.grouping);
  }
  std::string prefix = is_negative ? "-" : is_one_of(field.sign, "+ ") ? std::string(1, field.sign) : "";
  if (field.alternate && has_base) prefix += {'0', field.type};
  if (field.align != '=') return align(Text(prefix + digits), field, '>');
  field.width -= std::ssize(prefix);
  Text text(prefix);
  text.append(align(Text(digits), field, '>'));
  return text;
}

Field read_percent_field(Scanner& in) {
  Field field = {.align = '>'};
  bool zeros = false;
  while (const char flag = in.take("-+ #0")) {
    if (flag == '-') field.align = '<';
    if (flag == '+' || (flag == ' ' && field.sign == 0)) field.sign = flag;
    field.alternate |= flag == '#';
    zeros |= flag == '0';
  }
  field.width = in.take_number();
  if (in.take(".")) field.precision = in.take_number();
  field.type = in.take("srdiuxXoeEfFgG");
  if (field.type == 0) fail(ErrorKind::unsupported, "a '%' in a format has a conversion that is not supported");
  if (is_one_of(field.type, "iu")) field.type = 'd';
  if (zeros && field.align != '<' && !is_one_of(field.type, "sr")) {
    field.fill = Text("0");
    field.align = '=';
  }
  return field;
}

Field read_brace_field(const Text& spec, bool is_number) {
  Scanner in = {spec.view()};
  Field field;
  const size_t fill_size = character_offset(in.text, 1);
  const bool has_fill = fill_size < spec.size() && is_one_of(in.text[fill_size], "<>^=");
  if (has_fill) {
    field.fill = spec.substr(0, fill_size);
    in.at = fill_size;
  }
  field.align = in.take("<>^=");
  field.sign = in.take("+- ");
  field.alternate = in.take("#") != 0;
  if (!has_fill && in.take("0")) {
    field.fill = Text("0");
    if (field.align == 0 && is_number) field.align = '=';
  }
  field.width = in.take_number();
  field.grouping = in.take(",_");
  if (in.take(".")) field.precision = in.take_number();
  field.type = in.take(is_number ? "dxXobeEfFgG%" : "s");
  if (!in.done()) reject("the format '{}' does not fit its value", in.text);
  return field;
}

class BraceFormatter {
 public:
  BraceFormatter(const Arguments& arguments, bool escapes) : arguments_(arguments), escapes_(escapes) {}

  // A field's format may itself hold fields, but those may not.
  Text expand(const Text& pattern, int level = 0) {
    Sandbox::spend(pattern.size());
    Text out;
    for (Scanner in = {pattern.view()}; !in.done();) {
      const size_t start = in.at;
      out.append(pattern, start, in.take_until("{}").size());
      const char brace = in.take("{}");
      if (brace == 0) break;
      if (in.take({&brace, 1})) {
        out.append(pattern, in.at - 1, 1);
      } else if (brace == '}' || level > 1) {
        reject("a format has a stray '{}'", brace);
      } else {
        out.append(replace_field(pattern, in, level));
      }
    }
    return out;
  }

 private:
  Text replace_field(const Text& pattern, Scanner& in, int level) {
    Value value = read_reference(in);
    if (in.take("!")) {
      const char conversion = in.take("rs");
      if (conversion == 0) fail(ErrorKind::unsupported, "a '!' in a format has a conversion that is not supported");
      value = Value(conversion == 'r' ? to_repr(value) : to_text(value));
    }
    in.take(":");
    const size_t start = in.at;
    for (int open = 1; open > 0; open += in.take("{}") == '{' ? 1 : -1) {
      in.take_until("{}");
      if (in.done()) reject("a format has a stray '{{'");
    }
    const Text spec = expand(pattern.substr(start, in.at - 1 - start), level + 1);
    const bool is_number = value.is_number() && spec.size() > 0;
    const Field field = read_brace_field(spec, is_number);
    Text text = is_number ? write_number(value, field) : write_string(to_text(value), field);
    return escapes_ && !value.is_safe() ? escape(Value(std::move(text))).as_text() : text;
  }

  // As in "0", "user.name" or "rows[2]".
  Value read_reference(Scanner& in) {
    const auto as_key = [](std::string_view name) {
      Scanner digits = {name};
      const int64_t number = digits.take_number();
      return digits.done() ? Value::integer(number) : Value::string(name);
    };
    const std::string_view name = in.take_until(".[!:}");
    const Value key = name.empty() ? Value::integer(next_++) : as_key(name);
    const Value* found = arguments_.keywords.find(key);
    if (!key.is_string() && key.as_integer() < std::ssize(arguments_.positional))
      found = &arguments_.positional[key.as_integer()];
    if (!found) reject("a format lacks the argument '{}'", to_text(key).view());
    Value value = *found;
    while (const char opener = in.take(".[")) {
      value = opener == '.' ? get_attribute(value, Value::string(in.take_until(".[!:}")))
                            : get_item(value, as_key(in.take_until("]")));
      in.take("]");
    }
    return value;
  }

  const Arguments& arguments_;
  bool escapes_;
  int64_t next_ = 0;
};

}  // namespace

Value format_with_percent(const Value& pattern, const Value& values) {
  Sandbox::spend(pattern.as_text().size());
  const Items positional = values.is(Kind::tuple) ? values.as_items() : Items{values};
  size_t used = 0;
  const auto next_value = [&](Scanner& in) {
    if (!in.take("(")) {
      if (used == positional.size()) reject("a format has too few arguments");
      return positional[used++];
    }
    const std::string_view name = in.take_until(")");
    const Value* found = values.as_dict().find(Value::string(name));
    if (!found || !in.take(")")) reject("a format lacks the argument '{}'", name);
    return *found;
  };
  Text out;
  for (Scanner in = {pattern.as_string()}; !in.done();) {
    const size_t start = in.at;
    out.append(pattern.as_text(), start, in.take_until("%").size());
    if (!in.take("%")) break;
    if (in.take("%")) {
      out.append(pattern.as_text(), in.at - 1, 1);
      continue;
    }
    Value value = next_value(in);
    const Field field = read_percent_field(in);
    if (field.type == 'r') value = Value(to_repr(value));
    if (field.type == 'd' && value.is(Kind::real)) value = Value::integer(truncate_to_integer(value.as_real()));
    out.append(is_one_of(field.type, "sr") ? write_string(to_text(pattern.is_safe() ? escape(value) : value), field)
                                           : write_number(value, field));
  }
  // Python lets anything with keys or indexes, a tuple or a string apart, go unused.
  const bool may_go_unused =
      values.is(Kind::dict) || values.is(Kind::list) || values.is(Kind::range) || !values.is_defined();
  if (used < positional.size() && !may_go_unused) reject("a format has too many arguments");
  return Value(std::move(out), pattern.is_safe());
}

Value format_with_braces(const Value& pattern, const Arguments& arguments) {
  return Value(BraceFormatter(arguments, pattern.is_safe()).expand(pattern.as_text()), pattern.is_safe());
}

}  // namespace hunch::text::jinja
