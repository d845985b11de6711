#include "text/jinja/numbers.h"

#include <cctype>
#include <charconv>
#include <cmath>
#include <string>

#include "text/jinja/strings.h"

namespace hunch::text::jinja {
namespace {

// Without whitespace, a plus sign and underscores. Empty if those are misplaced.
std::string bare_number(std::string_view text) {
  Sandbox::spend(4 + text.size());
  text = strip(text, Side::both);
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  const auto is_digit_at = [&](size_t at) { return at < text.size() && std::isxdigit(static_cast<uint8_t>(text[at])); };
  std::string bare;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] != '_') {
      bare += text[at];
    } else if (!is_digit_at(at - 1) || !is_digit_at(at + 1)) {
      return {};
    }
  }
  return bare;
}

}  // namespace

int64_t truncate_to_integer(double value) {
  if (std::isnan(value) || value < -0x1p63 || value >= 0x1p63) reject("an integer overflows 64 bits");
  return static_cast<int64_t>(value);
}

std::optional<int64_t> parse_integer(std::string_view text, int64_t base) {
  std::string digits = bare_number(text);
  const size_t start = digits.starts_with('-') ? 1 : 0;
  if (digits.size() > start + 2 && digits[start] == '0') {
    const int letter = digits[start + 1] | 0x20;
    const int named = letter == 'x' ? 16 : letter == 'o' ? 8 : letter == 'b' ? 2 : 0;
    if (named != 0 && (base == named || base == 0)) {
      base = named;
      digits.erase(start, 2);
    }
  }
  if (base == 0) base = 10;
  if (base < 2 || base > 36) return std::nullopt;
  int64_t number = 0;
  const auto [end, error] =
      std::from_chars(digits.data(), digits.data() + digits.size(), number, static_cast<int>(base));
  if (end != digits.data() + digits.size() || error == std::errc::invalid_argument) return std::nullopt;
  if (error != std::errc()) reject("an integer overflows 64 bits");
  return number;
}

std::optional<double> parse_real(std::string_view text) {
  const std::string digits = bare_number(text);
  double number = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
  if (end != digits.data() + digits.size() || error != std::errc()) return std::nullopt;
  return number;
}

}  // namespace hunch::text::jinja
