#pragma once

#include <string_view>

// What each system calls things.
namespace hunch::os {

// Which names a file may have. base/file_names.h has the rules.
enum class Naming { posix, windows };

#ifdef _WIN32
inline constexpr Naming kNaming = Naming::windows;
inline constexpr std::string_view kSeparators = "/\\";
inline constexpr std::string_view kNullDevice = "NUL";
inline constexpr std::string_view kLibrarySuffix = ".dll";
inline constexpr const char* kHomeVariable = "USERPROFILE";
inline constexpr const char* kPython = "python.exe";
inline constexpr bool kMakesLinks = false;  // symbolic ones take a privilege
#else
inline constexpr Naming kNaming = Naming::posix;
inline constexpr std::string_view kSeparators = "/";
inline constexpr std::string_view kNullDevice = "/dev/null";
inline constexpr std::string_view kLibrarySuffix = ".so";
inline constexpr const char* kHomeVariable = "HOME";
inline constexpr const char* kPython = "python3";
inline constexpr bool kMakesLinks = true;
#endif

constexpr bool is_separator(char c) { return kSeparators.find(c) != std::string_view::npos; }

}  // namespace hunch::os
