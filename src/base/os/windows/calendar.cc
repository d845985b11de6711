// Windows's own calls stop at 1970, and its strftime lacks much that chat templates use, such as %e and %-d.

#include "base/os/calendar.h"

#include <fmt/chrono.h>

#include <algorithm>
#include <cctype>
#include <chrono>

namespace hunch::os {
namespace {

namespace chrono = std::chrono;

// Nothing for a letter that stands for nothing. Windows's zones have other names, so a time has none.
std::optional<std::string> field(char letter, char flag, const std::tm& parts) {
  if (letter == 'k' || letter == 'l') return field(letter == 'k' ? 'H' : 'I', flag == 0 ? '_' : flag, parts);
  if (letter == 'P') return parts.tm_hour < 12 ? "am" : "pm";
  if (letter == 'z' || letter == 'Z') return "";
  if (std::string_view("aAbBcCdDeFgGhHIjmMnprRStTuUVwWxXyY%").find(letter) == std::string_view::npos)
    return std::nullopt;
  std::string text = fmt::format(std::locale::classic(), fmt::runtime(std::string("{:%") + letter + '}'), parts);
  if (flag == '^') std::ranges::transform(text, text.begin(), [](unsigned char c) { return std::toupper(c); });
  if (flag == 0 || flag == '^' || text.find_first_not_of(" 0123456789") != std::string::npos) return text;
  const size_t padding = std::min(text.find_first_not_of(" 0"), text.size() - 1);
  return text.replace(0, padding, flag == '-' ? 0 : padding, flag == '0' ? '0' : ' ');
}

}  // namespace

std::tm local_time(std::time_t time) {
  std::tm parts{};
  localtime_s(&parts, &time);
  return parts;
}

std::tm utc_time(std::time_t time) {
  const chrono::sys_seconds moment{chrono::seconds(time)};
  const auto day = chrono::floor<chrono::days>(moment);
  const chrono::year_month_day date(day);
  const chrono::hh_mm_ss clock(moment - day);
  return {.tm_sec = static_cast<int>(clock.seconds().count()),
          .tm_min = static_cast<int>(clock.minutes().count()),
          .tm_hour = static_cast<int>(clock.hours().count()),
          .tm_mday = static_cast<int>(static_cast<unsigned>(date.day())),
          .tm_mon = static_cast<int>(static_cast<unsigned>(date.month())) - 1,
          .tm_year = static_cast<int>(date.year()) - 1900,
          .tm_wday = static_cast<int>(chrono::weekday(day).c_encoding()),
          .tm_yday = static_cast<int>((day - chrono::sys_days(date.year() / 1 / 1)).count())};
}

std::time_t from_utc(std::tm& parts) {
  const chrono::sys_days month(chrono::year(parts.tm_year + 1900) / 1 / 1 + chrono::months(parts.tm_mon));
  const chrono::sys_seconds moment = month + chrono::days(parts.tm_mday - 1) + chrono::hours(parts.tm_hour) +
                                     chrono::minutes(parts.tm_min) + chrono::seconds(parts.tm_sec);
  parts = utc_time(moment.time_since_epoch().count());
  return moment.time_since_epoch().count();
}

std::optional<std::string> format_time(std::string_view format, const std::tm& parts, size_t max_bytes) {
  std::string text;
  for (size_t at = 0; at < format.size() && text.size() <= max_bytes; ++at) {
    const bool has_flag = at + 2 < format.size() && std::string_view("-_0^").find(format[at + 1]) != std::string::npos;
    const size_t letter = at + (has_flag ? 2 : 1);
    const bool is_field = format[at] == '%' && letter < format.size();
    const auto value = is_field ? field(format[letter], has_flag ? format[at + 1] : '\0', parts) : std::nullopt;
    text += value.value_or(std::string(1, format[at]));
    if (value) at = letter;
  }
  return text.size() <= max_bytes ? std::optional(text) : std::nullopt;
}

}  // namespace hunch::os
