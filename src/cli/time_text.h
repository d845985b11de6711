#pragma once

#include <ctime>
#include <iomanip>
#include <optional>
#include <sstream>
#include <string>

#include "base/os/calendar.h"

namespace hunch::cli {

struct LeadingTime {
  std::tm parts;  // with the weekday
  std::string rest;
};

// Of a text that starts with a whole time, such as 2026-01-31T09:30:00.
inline std::optional<LeadingTime> leading_time(const std::string& text) {
  std::tm parts{};
  std::istringstream in(text + ' ');  // at the very end of its input, get_time would settle for a part
  if (!(in >> std::get_time(&parts, "%Y-%m-%dT%H:%M:%S"))) return std::nullopt;
  const int month = parts.tm_mon;
  os::from_utc(parts);
  if (parts.tm_mon != month) return std::nullopt;  // it has no such day
  return LeadingTime{parts, text.substr(in.tellg())};
}

}  // namespace hunch::cli
