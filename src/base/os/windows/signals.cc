// Windows runs each handler on a new thread, the latest first, until one returns TRUE.

#include "base/os/signals.h"

#include <fcntl.h>
#include <io.h>

#include <array>
#include <atomic>

#include "base/os/files.h"
#include "base/os/windows/win32.h"

namespace hunch::os {
namespace {

std::atomic<bool> interrupted = false;
std::atomic<int> listener = -1;  // where the next event is written to, if anywhere

bool is_key(DWORD event) { return event == CTRL_C_EVENT || event == CTRL_BREAK_EVENT; }

BOOL WINAPI on_interrupt(DWORD event) { return is_key(event) && !interrupted.exchange(true); }

BOOL WINAPI on_stop(DWORD event) {
  constexpr int kInterruptedExit = 130;
  if (event == CTRL_LOGOFF_EVENT) return FALSE;  // only a service hears of it, and for any user
  const int pipe = listener.exchange(-1);
  if (pipe < 0 || write_some(pipe, "s") != 1) TerminateProcess(GetCurrentProcess(), kInterruptedExit);
  if (!is_key(event)) Sleep(INFINITE);  // the process ends when this returns, or else after a few seconds
  return TRUE;
}

}  // namespace

void survive_closed_pipes() {}

struct InterruptScope::Previous {};

InterruptScope::InterruptScope() {
  interrupted = false;
  SetConsoleCtrlHandler(on_interrupt, TRUE);
}

InterruptScope::~InterruptScope() { SetConsoleCtrlHandler(on_interrupt, FALSE); }

bool InterruptScope::is_pending() { return interrupted; }

StopSignal::StopSignal() {
  std::array<int, 2> ends{};
  if (_pipe(ends.data(), 0, _O_BINARY | _O_NOINHERIT) != 0) fail_from_errno("make", "a pipe");
  read_end_ = Descriptor(ends[0]);
  write_end_ = Descriptor(ends[1]);
  SetConsoleCtrlHandler(on_stop, TRUE);
}

StopSignal::~StopSignal() { listener = -1; }

void StopSignal::catch_one() { listener = write_end_.get(); }

void StopSignal::catch_hangups() {}

StopSignal::Kind StopSignal::wait() {
  std::byte byte{};
  read_some(read_end_.get(), {&byte, 1});
  return Kind::stop;
}

}  // namespace hunch::os
