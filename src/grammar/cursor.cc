#include "grammar/cursor.h"

#include <algorithm>
#include <charconv>

#include "base/utf8.h"
#include "grammar/char_set.h"
#include "grammar/limits.h"

namespace hunch::grammar {

bool Cursor::eat(std::string_view text) {
  if (!at(text)) return false;
  rest_.remove_prefix(text.size());
  return true;
}

void Cursor::expect(std::string_view text) {
  if (!eat(text)) refuse(fmt::format("expected '{}'", text));
}

std::string_view Cursor::take_any(std::string_view bytes) {
  const std::string_view run = rest_.substr(0, rest_.find_first_not_of(bytes));
  rest_.remove_prefix(run.size());
  return run;
}

void Cursor::skip_line() { rest_.remove_prefix(std::min(rest_.find_first_of("\r\n"), rest_.size())); }

char32_t Cursor::character() {
  if (done()) refuse("it ends too early");
  const utf8::Decoded decoded = utf8::decode(rest_);
  if (decoded.status != utf8::Decoded::Status::valid) refuse("invalid UTF-8");
  rest_.remove_prefix(decoded.length);
  return decoded.code_point;
}

char32_t Cursor::hex(size_t digits) {
  const std::string_view text = rest_.substr(0, digits);
  uint32_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, 16);
  if (error != std::errc() || end - text.data() != digits)
    refuse(fmt::format("expected {} hexadecimal digits", digits));
  if (value > kLastCharacter) refuse("the escape is past the end of Unicode");
  rest_.remove_prefix(digits);
  return value;
}

std::optional<uint32_t> Cursor::number() {
  const std::string_view digits = take_any("0123456789");
  if (digits.empty()) return std::nullopt;
  uint32_t value = kUnbounded;
  std::from_chars(digits.data(), digits.data() + digits.size(), value);
  if (value == kUnbounded) refuse(fmt::format("a count must be below {}", kUnbounded));
  return value;
}

std::optional<Count> Cursor::quantifier() {
  if (eat("*")) return Count{};
  if (eat("+")) return Count{1, kUnbounded};
  if (eat("?")) return Count{0, 1};
  if (!eat("{")) return std::nullopt;

  const auto spaced_number = [this] {
    take_any(" \t");
    const std::optional<uint32_t> value = number();
    take_any(" \t");
    return value;
  };
  const std::optional<uint32_t> min = spaced_number();
  const std::optional<uint32_t> max = eat(",") ? spaced_number() : min;
  if (!min && !max) refuse("expected a count");
  expect("}");
  const Count count{min.value_or(0), max.value_or(kUnbounded)};
  if (count.empty()) refuse("the least count is above the greatest");
  return count;
}

void Cursor::check_nesting(int depth) const {
  if (depth > kMaxNesting) refuse(fmt::format("nested more than {} deep", kMaxNesting));
}

void Cursor::refuse(std::string_view problem) const {
  const std::string_view before = text_.substr(0, text_.size() - rest_.size());
  const std::string_view line = before.substr(before.rfind('\n') + 1);
  const auto starts_character = [](char byte) { return (byte & 0xc0) != 0x80; };
  fail(ErrorKind::invalid_argument, "{}, line {}, column {}: {}", subject_,
       std::count(before.begin(), before.end(), '\n') + 1,
       std::count_if(line.begin(), line.end(), starts_character) + 1, problem);
}

bool is_punctuation(char32_t character) {
  return std::u32string_view(U" !\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~").find(character) != std::u32string_view::npos;
}

}  // namespace hunch::grammar
