#pragma once

#include <cstddef>
#include <ctime>
#include <optional>
#include <string>
#include <string_view>

namespace hunch::os {

std::tm local_time(std::time_t time);
std::tm utc_time(std::time_t time);
// Takes `parts` as UTC, and fills in their days of the week and of the year.
std::time_t from_utc(std::tm& parts);

// As glibc's strftime, in English whatever the locale. Nothing if that is longer than `max_bytes`.
std::optional<std::string> format_time(std::string_view format, const std::tm& parts, size_t max_bytes);

}  // namespace hunch::os
