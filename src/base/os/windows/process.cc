#include "base/os/process.h"

#include <fcntl.h>
#include <io.h>

#include <array>
#include <cstdlib>
#include <system_error>

#include "base/error.h"
#include "base/os/files.h"
#include "base/os/windows/win32.h"
#include "base/system.h"

// These need windows.h first.
#include <mmsystem.h>
#include <shellapi.h>
#include <userenv.h>

namespace hunch::os {
namespace {

constexpr DWORD kLongestText = 32768;  // of a path or a variable

// So that a program's C runtime splits the command line into the same words.
std::wstring as_argument(std::string_view word) {
  std::string text = "\"";
  size_t backslashes = 0;
  for (const char c : word) {
    if (c == '"') text.append(backslashes + 1, '\\');
    backslashes = c == '\\' ? backslashes + 1 : 0;
    text += c;
  }
  return to_utf16(text.append(backslashes, '\\') + '"');
}

std::optional<DWORD> exit_code_of(const std::vector<std::string>& words) {
  std::wstring line;
  for (const std::string& word : words) line += (line.empty() ? L"" : L" ") + as_argument(word);
  set_variable("NoDefaultCurrentDirectoryInExePath", "1");
  STARTUPINFOW startup{.cb = sizeof startup};
  PROCESS_INFORMATION child{};
  if (!succeeded(CreateProcessW(nullptr, line.data(), nullptr, nullptr, TRUE, 0, nullptr, nullptr, &startup, &child)))
    return std::nullopt;
  const Handle process(child.hProcess), thread(child.hThread);
  WaitForSingleObject(process.get(), INFINITE);
  DWORD code = 1;
  GetExitCodeProcess(process.get(), &code);
  return code;
}

std::filesystem::path file_of(HMODULE module) {
  std::wstring name(kLongestText, L'\0');
  name.resize(GetModuleFileNameW(module, name.data(), name.size()));
  return name;
}

}  // namespace

// `argv` is in the system's code page, which may lack some of the characters.
std::vector<std::string> start_program(int /*argc*/, char** /*argv*/) {
  for (const int fd : {kStandardInput, kStandardOutput, kStandardError}) {
    _setmode(fd, _O_BINARY);
    if (DWORD mode = 0; fd != kStandardInput && GetConsoleMode(handle_of(fd), &mode))
      SetConsoleMode(handle_of(fd), mode | ENABLE_PROCESSED_OUTPUT | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
  }
  timeBeginPeriod(1);  // or the shortest timer takes 16 ms, and holds up streamed tokens
  int count = 0;
  wchar_t** wide = CommandLineToArgvW(GetCommandLineW(), &count);
  std::vector<std::string> words;
  for (int i = 1; i < count; ++i) words.push_back(to_utf8(wide[i]));
  LocalFree(wide);
  return words;
}

std::optional<std::string> variable(const char* name) {
  const std::wstring wide = to_utf16(name);
  std::wstring value(GetEnvironmentVariableW(wide.c_str(), nullptr, 0), L'\0');
  if (value.empty()) return std::nullopt;
  value.resize(GetEnvironmentVariableW(wide.c_str(), value.data(), value.size()));
  return to_utf8(value);
}

void set_variable(const char* name, const std::optional<std::string>& value) {
  SetEnvironmentVariableW(to_utf16(name).c_str(), value ? to_utf16(*value).c_str() : nullptr);
}

std::filesystem::path account_home() {
  HANDLE token = nullptr;
  OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &token);
  const Handle owner(token);
  std::wstring folder(kLongestText, L'\0');
  DWORD size = kLongestText;
  return GetUserProfileDirectoryW(token, folder.data(), &size) ? folder.c_str() : L".";
}

std::string host_name() {
  std::array<wchar_t, 256> host{};
  DWORD size = host.size();
  GetComputerNameExW(ComputerNameDnsHostname, host.data(), &size);
  return to_utf8(host.data());
}

std::filesystem::path program_path() { return file_of(nullptr); }

// NOLINTNEXTLINE(performance-unnecessary-value-param): POSIX takes words that it may change
int run_program(std::vector<std::string> words) {
  const std::optional<DWORD> code = exit_code_of(words);
  return !code ? -1 : *code == 0 ? 0 : 1;
}

// NOLINTNEXTLINE(performance-unnecessary-value-param)
void become_program(std::vector<std::string> words) {
  SetConsoleCtrlHandler([](DWORD) -> BOOL { return TRUE; }, TRUE);  // Ctrl-C reaches the child too, which decides
  if (const std::optional<DWORD> code = exit_code_of(words)) std::_Exit(static_cast<int>(*code));
}

// What it needs is looked for beside it and the program, and never in the current folder.
void* load_library(const std::filesystem::path& file) {
  const std::wstring name = absolute(file).make_preferred();
  const HMODULE library =
      LoadLibraryExW(name.c_str(), nullptr, LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR | LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
  if (library != nullptr) return library;
  const std::string reason = std::system_category().message(static_cast<int>(GetLastError()));
  fail(ErrorKind::io, "{}: {}", file.string(), reason);
}

void* find_symbol(void* library, const std::string& name) {
  return reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(library), name.c_str()));
}

std::filesystem::path own_library() {
  HMODULE module = nullptr;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT,
                     reinterpret_cast<const wchar_t*>(&kLongestText), &module);
  return module == GetModuleHandleW(nullptr) ? std::filesystem::path() : file_of(module);
}

void use_full_long_double() { asm volatile("fninit"); }

}  // namespace hunch::os
