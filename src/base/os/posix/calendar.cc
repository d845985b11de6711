#include "base/os/calendar.h"

#include <clocale>
#include <memory>
#include <type_traits>

#include "base/error.h"

namespace hunch::os {

std::tm local_time(std::time_t time) {
  std::tm parts{};
  localtime_r(&time, &parts);
  return parts;
}

std::tm utc_time(std::time_t time) {
  std::tm parts{};
  gmtime_r(&time, &parts);
  return parts;
}

std::time_t from_utc(std::tm& parts) { return timegm(&parts); }

std::optional<std::string> format_time(std::string_view format, const std::tm& parts, size_t max_bytes) {
  const std::unique_ptr<std::remove_pointer_t<locale_t>, decltype(&freelocale)> english(
      newlocale(LC_ALL_MASK, "C", nullptr), freelocale);
  if (!english) fail(ErrorKind::io, "cannot load the C locale");
  // The added space tells an empty result from one that does not fit.
  const std::string spaced = ' ' + std::string(format);
  std::string text(max_bytes + 2, '\0');
  const size_t size = strftime_l(text.data(), text.size(), spaced.c_str(), &parts, english.get());
  return size == 0 ? std::nullopt : std::optional(text.substr(1, size - 1));
}

}  // namespace hunch::os
