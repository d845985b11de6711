#pragma once

#include <windows.h>

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

// What the sources of this folder share.
namespace hunch::os {

std::wstring to_utf16(std::string_view text);
std::string to_utf8(std::wstring_view text);

// In the form that may be longer than 260 characters, if it needs that.
std::wstring long_path(const std::filesystem::path& path);

// Returns `result`. If that is false, sets errno from Windows's last error.
bool succeeded(BOOL result);

struct CloseHandleOf {
  void operator()(HANDLE handle) const { CloseHandle(handle); }
};
using Handle = std::unique_ptr<void, CloseHandleOf>;
inline Handle owned(HANDLE handle) { return Handle(handle == INVALID_HANDLE_VALUE ? nullptr : handle); }

HANDLE handle_of(int fd);
bool is_console(HANDLE handle);

// Shares the file with all others, whatever they do to it.
Handle open_handle(const std::filesystem::path& path, DWORD rights, DWORD creation, DWORD flags,
                   SECURITY_ATTRIBUTES* security = nullptr);

// Admits only this user and the system.
SECURITY_ATTRIBUTES* owner_only();

// As `read_some` and `has_input`.
int64_t read_console(HANDLE console, char* out, size_t size);
bool has_typed_keys(HANDLE console);

}  // namespace hunch::os
