#include "base/file_names.h"

#include <algorithm>
#include <array>

#include "base/utf8.h"

namespace hunch {
namespace {

bool is_windows_device(std::string_view name) {
  std::string stem(name.substr(0, name.find('.')));
  stem.erase(stem.find_last_not_of(' ') + 1);
  for (char& c : stem) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  constexpr std::array<std::string_view, 6> kDevices = {"con", "prn", "aux", "nul", "conin$", "conout$"};
  if (std::ranges::count(kDevices, stem) > 0) return true;
  if (!stem.starts_with("com") && !stem.starts_with("lpt")) return false;
  const std::string port = stem.substr(3);
  return (port.size() == 1 && port[0] >= '0' && port[0] <= '9') || port == "¹" || port == "²" || port == "³";
}

}  // namespace

bool is_file_name(std::string_view name, os::Naming naming) {
  if (name.empty() || name == "." || name == ".." || as_file_name_start(name, naming) != name) return false;
  return naming == os::Naming::posix || (name.back() != '.' && name.back() != ' ');
}

std::string as_file_name_start(std::string_view text, os::Naming naming) {
  const bool is_windows = naming == os::Naming::windows;
  const std::string_view forbidden = is_windows ? R"(/\<>:"|?*)" : "/";
  std::string name = is_windows ? utf8::repair(text) : std::string(text);
  for (char& c : name) {
    if (forbidden.find(c) != std::string_view::npos || (is_windows && static_cast<unsigned char>(c) < ' ')) c = '-';
  }
  return is_windows && is_windows_device(name) ? '_' + name : name;
}

}  // namespace hunch
