#include "base/os/windows/win32.h"

#include <io.h>

#include <cerrno>
#include <system_error>

namespace hunch::os {
namespace {

int errno_for(DWORD error) {
  switch (error) {
    case ERROR_FILE_NOT_FOUND:
    case ERROR_PATH_NOT_FOUND:
    case ERROR_INVALID_NAME:
    case ERROR_INVALID_DRIVE:
    case ERROR_BAD_NETPATH:
      return ENOENT;
    case ERROR_SHARING_VIOLATION:
      return EBUSY;
    case ERROR_BROKEN_PIPE:
    case ERROR_NO_DATA:
    case ERROR_PIPE_NOT_CONNECTED:
      return EPIPE;
    case ERROR_DISK_FULL:
    case ERROR_HANDLE_DISK_FULL:
      return ENOSPC;
    default:
      const std::error_condition known = std::system_category().default_error_condition(static_cast<int>(error));
      return known && known.category() == std::generic_category() ? known.value() : EIO;
  }
}

}  // namespace

std::wstring to_utf16(std::string_view text) {
  const auto size = static_cast<int>(text.size());
  std::wstring wide(text.size(), L'\0');
  wide.resize(MultiByteToWideChar(CP_UTF8, 0, text.data(), size, wide.data(), size));
  return wide;
}

std::string to_utf8(std::wstring_view text) {
  const auto size = static_cast<int>(text.size());
  std::string narrow(3 * text.size(), '\0');
  narrow.resize(WideCharToMultiByte(CP_UTF8, 0, text.data(), size, narrow.data(), 3 * size, nullptr, nullptr));
  return narrow;
}

std::wstring long_path(const std::filesystem::path& path) {
  constexpr size_t kLongestFolder = MAX_PATH - 13;
  std::wstring full(GetFullPathNameW(path.c_str(), 0, nullptr, nullptr), L'\0');
  if (full.size() <= kLongestFolder) return path.native();
  full.resize(GetFullPathNameW(path.c_str(), full.size(), full.data(), nullptr));
  if (full.starts_with(LR"(\\?\)") || full.starts_with(LR"(\\.\)")) return full;
  return full.starts_with(LR"(\\)") ? LR"(\\?\UNC)" + full.substr(1) : LR"(\\?\)" + full;
}

bool succeeded(BOOL result) {
  if (result == FALSE) errno = errno_for(GetLastError());
  return result != FALSE;
}

// NOLINTNEXTLINE(performance-no-int-to-ptr): the C runtime keeps handles as integers
HANDLE handle_of(int fd) { return fd < 0 ? nullptr : reinterpret_cast<HANDLE>(_get_osfhandle(fd)); }

bool is_console(HANDLE handle) {
  DWORD mode = 0;
  return GetConsoleMode(handle, &mode) != FALSE;
}

Handle open_handle(const std::filesystem::path& path, DWORD rights, DWORD creation, DWORD flags,
                   SECURITY_ATTRIBUTES* security) {
  const std::wstring name = long_path(path);
  Handle file = owned(CreateFileW(name.c_str(), rights, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE,
                                  security, creation, flags, nullptr));
  succeeded(file != nullptr);
  return file;
}

}  // namespace hunch::os
