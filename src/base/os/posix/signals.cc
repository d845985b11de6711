#include "base/os/signals.h"

#include <poll.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>

namespace hunch::os {
namespace {

std::atomic<bool> interrupted = false;  // a signal handler can reach nothing else
std::atomic<int> listener = -1;         // where the next signal is written to, if anywhere
std::atomic<int> hangup_listener = -1;

void on_hangup(int /*signal*/) {
  const int saved = errno;
  const auto byte = StopSignal::Kind::hangup;
  [[maybe_unused]] const ssize_t written = write(hangup_listener, &byte, 1);
  errno = saved;
}

void on_signal(int signal) {
  const auto byte = StopSignal::Kind::stop;
  const int pipe = listener.exchange(-1);
  if (pipe < 0 || write(pipe, &byte, 1) != 1) _exit(128 + signal);
}

}  // namespace

void survive_closed_pipes() { std::signal(SIGPIPE, SIG_IGN); }

struct InterruptScope::Previous {
  struct sigaction action {};
};

InterruptScope::InterruptScope() : previous_(std::make_unique<Previous>()) {
  interrupted = false;
  struct sigaction action {};
  action.sa_handler = [](int) { interrupted = true; };
  action.sa_flags = SA_RESETHAND | SA_RESTART;
  sigaction(SIGINT, &action, &previous_->action);
}

InterruptScope::~InterruptScope() { sigaction(SIGINT, &previous_->action, nullptr); }

bool InterruptScope::is_pending() { return interrupted; }

StopSignal::StopSignal() {
  std::array<int, 2> ends{};
  if (pipe(ends.data()) != 0) fail_from_errno("make", "a pipe");
  read_end_ = Descriptor(ends[0]);
  write_end_ = Descriptor(ends[1]);
  struct sigaction action {};
  action.sa_handler = on_signal;
  action.sa_flags = SA_RESTART;
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
}

StopSignal::~StopSignal() { listener = hangup_listener = -1; }

void StopSignal::catch_one() { listener = write_end_.get(); }

void StopSignal::catch_hangups() {
  hangup_listener = write_end_.get();
  struct sigaction action {};
  action.sa_handler = on_hangup;
  action.sa_flags = SA_RESTART;
  sigaction(SIGHUP, &action, nullptr);
}

// It waits in `poll`, since ThreadSanitizer holds signals back during `read`.
StopSignal::Kind StopSignal::wait() {
  pollfd readable{.fd = read_end_.get(), .events = POLLIN};
  while (poll(&readable, 1, -1) < 0 && errno == EINTR) {
  }
  Kind kind = Kind::stop;
  return read(read_end_.get(), &kind, 1) == 1 ? kind : Kind::stop;
}

}  // namespace hunch::os
