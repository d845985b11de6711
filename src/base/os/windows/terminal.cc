// A console takes and gives UTF-16, whatever its code page is.

#include "base/os/terminal.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <condition_variable>
#include <cstdlib>
#include <mutex>
#include <thread>

#include "base/os/files.h"
#include "base/os/windows/win32.h"

namespace hunch::os {
namespace {

bool write_text(int fd, std::string_view text) {
  if (const HANDLE console = handle_of(fd); is_console(console)) {
    const std::wstring wide = to_utf16(text);
    DWORD count = 0;
    return succeeded(WriteConsoleW(console, wide.data(), wide.size(), &count, nullptr));
  }
  while (!text.empty()) {
    const int64_t count = write_some(fd, text);
    if (count < 0) return false;
    text.remove_prefix(count);
  }
  return true;
}

// Windows cannot tell whether a write would wait, as it does for a full pipe or while text in a console is selected.
// So a thread does the waiting.
class Backlog {
 public:
  static Backlog& instance() {
    static Backlog& backlog = *new Backlog;  // never destroyed, since its thread may be stuck
    return backlog;
  }

  bool add(std::string_view line) {
    const std::lock_guard lock(mutex_);
    if (text_.size() > kMaxBytes) return false;
    text_ += line;
    changed_.notify_all();
    return true;
  }

 private:
  static constexpr size_t kMaxBytes = 64 << 10;

  Backlog() {
    std::thread([this] { write_forever(); }).detach();
    std::atexit([] { instance().wait_briefly(); });
  }

  void write_forever() {
    std::array<char, 2 * kMaxBytes> piece;
    std::unique_lock lock(mutex_);
    while (true) {
      changed_.wait(lock, [&] { return !text_.empty(); });
      const size_t size = text_.copy(piece.data(), piece.size());
      lock.unlock();
      try {
        write_error({piece.data(), size});
      } catch (const std::bad_alloc&) {  // the lines are lost
      }
      lock.lock();
      text_.erase(0, size);
      changed_.notify_all();
    }
  }

  void wait_briefly() {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, std::chrono::seconds(1), [&] { return text_.empty(); });
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::string text_;
};

}  // namespace

bool is_terminal(int fd) {
  DWORD mode = 0;
  return GetConsoleMode(handle_of(fd), &mode) &&
         (fd == kStandardInput || (mode & ENABLE_VIRTUAL_TERMINAL_PROCESSING) != 0);
}

bool write_output(std::string_view text) { return write_text(kStandardOutput, text); }

void write_error(std::string_view text) { write_text(kStandardError, text); }

bool try_write_error(std::string_view line) { return Backlog::instance().add(line); }

// Ctrl-D ends the input as it does elsewhere, and so does Windows's own Ctrl-Z.
int64_t read_console(HANDLE console, char* out, size_t size) {
  constexpr wchar_t kControlD = 4, kControlZ = 26;
  CONSOLE_READCONSOLE_CONTROL control{.nLength = sizeof control, .dwCtrlWakeupMask = 1 << kControlD};
  std::wstring wide(size / 3, L'\0');
  DWORD count = 0;
  if (!ReadConsoleW(console, wide.data(), wide.size(), &count, &control) && GetLastError() != ERROR_OPERATION_ABORTED) {
    succeeded(FALSE);
    return -1;
  }
  if (count == 0) {  // Ctrl-C, whose handler runs on a thread that has yet to start
    Sleep(100);
    errno = EINTR;
    return -1;
  }
  wide.resize(count);
  if (wide[0] == kControlZ) return 0;
  return static_cast<int64_t>(to_utf8(wide.substr(0, wide.find(kControlD))).copy(out, size));
}

bool has_typed_keys(HANDLE console) {
  std::array<INPUT_RECORD, 64> events{};
  DWORD count = 0;
  PeekConsoleInputW(console, events.data(), events.size(), &count);
  return std::any_of(events.begin(), events.begin() + count, [](const INPUT_RECORD& event) {
    return event.EventType == KEY_EVENT && event.Event.KeyEvent.bKeyDown && event.Event.KeyEvent.uChar.UnicodeChar != 0;
  });
}

}  // namespace hunch::os
