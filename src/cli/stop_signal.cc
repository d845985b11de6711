#include "cli/stop_signal.h"

#include <poll.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>

namespace hunch::cli {
namespace {

std::atomic<int> listener = -1;  // where the next signal is written to, if anywhere

void on_signal(int signal) {
  const char byte = 0;
  const int pipe = listener.exchange(-1);
  if (pipe < 0 || write(pipe, &byte, 1) != 1) _exit(128 + signal);
}

}  // namespace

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

StopSignal::~StopSignal() { listener = -1; }

void StopSignal::catch_one() { listener = write_end_.get(); }

// Not `read`, during which ThreadSanitizer holds signals back.
void StopSignal::wait() {
  pollfd readable{.fd = read_end_.get(), .events = POLLIN};
  while (poll(&readable, 1, -1) < 0 && errno == EINTR) {
  }
}

}  // namespace hunch::cli
