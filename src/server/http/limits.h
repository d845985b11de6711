#pragma once

#include <chrono>
#include <cstddef>
#include <memory>

#include "server/memory/budget.h"

namespace hunch::server {

// docs/limits.md says what happens past each.
struct HttpLimits {
  using Duration = std::chrono::milliseconds;

  size_t head_bytes = 64 << 10;  // of the request line and the headers
  size_t headers = 200;
  size_t body_bytes = 128 << 20;   // some two dozen photos from a phone, in Base64
  size_t unsent_bytes = 16 << 20;  // of one stream, behind the write in progress
  std::shared_ptr<MemoryBudget> memory = std::make_shared<MemoryBudget>(size_t{1} << 30);

  // Routes may be answering on half of these. The rest can always be evicted, which leaves room for a newcomer.
  int connections = 1024;
  int workers = 4;
  int worker_queue = 256;
  size_t large_body_bytes = 256 << 10;  // Requests above this get only half of the workers and of their queue.

  Duration idle_timeout = std::chrono::seconds(120);  // longer than common clients keep an unused connection
  Duration read_timeout = std::chrono::seconds(30);   // for a whole head, and for falling behind with a body
  Duration body_time_per_byte = Duration(1);
  Duration write_timeout = std::chrono::seconds(60);
  Duration linger_timeout = std::chrono::seconds(10);
  Duration ping_interval = std::chrono::seconds(10);
};

}  // namespace hunch::server
