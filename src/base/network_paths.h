#pragma once

#include <filesystem>
#include <string_view>

#include "base/error.h"
#include "base/os/conventions.h"

// Windows logs in to whichever host a path names, as soon as a program asks whether that file exists. And MinGW's
// std::filesystem takes the host for a folder of the current drive whenever it rewrites such a path.
namespace hunch {

// Whether it starts with two separators, or with one and "??": the forms that lead to other hosts and to devices.
constexpr bool is_network_path(std::string_view path, os::Naming naming = os::kNaming) {
  const auto separates = [&](size_t at) { return at < path.size() && (path[at] == '/' || path[at] == '\\'); };
  return naming == os::Naming::windows && separates(0) && (separates(1) || path.substr(1).starts_with("??"));
}

inline void refuse_network_path(std::string_view path) {
  if (!is_network_path(path)) return;
  fail(ErrorKind::invalid_argument, "{} is a network or device path; map the share to a drive letter, and use that",
       path);
}

// Absolute and lexically normal. Throws for a network path, which the current folder may be too.
inline std::filesystem::path full_path(const std::filesystem::path& path) {
  refuse_network_path(path.string());
  const std::filesystem::path full = absolute(path);
  refuse_network_path(full.string());
  return full.lexically_normal();
}

}  // namespace hunch
