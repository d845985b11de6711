#include "base/os/terminal.h"

#include <poll.h>
#include <unistd.h>

#include <cstdio>

namespace hunch::os {

bool is_terminal(int fd) { return isatty(fd) != 0; }

bool write_output(std::string_view text) {
  return std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0;
}

void write_error(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stderr); }

bool try_write_error(std::string_view line) {
  pollfd output{.fd = STDERR_FILENO, .events = POLLOUT};
  if (poll(&output, 1, 0) != 1) return false;
  write_error(line);  // in one write, since only room for one is certain
  return true;
}

}  // namespace hunch::os
