#pragma once

#include <condition_variable>
#include <mutex>
#include <optional>

#include "hunch/error.h"

namespace hunch::ring {

// The base of what the network's thread shares with a thread that waits for a link's messages.
struct LinkWaiter {
  // Wakes the waiting thread, and keeps the first cause of the link's end for it.
  void end(const Error& cause) {
    const std::lock_guard lock(mutex);
    if (!fault) fault = cause;
    changed.notify_all();
  }

  std::mutex mutex;
  std::condition_variable changed;
  std::optional<Error> fault;
};

}  // namespace hunch::ring
