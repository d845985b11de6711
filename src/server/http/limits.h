#pragma once

#include <chrono>
#include <cstddef>

namespace hunch::server {

// docs/limits.md says what happens past each.
struct HttpLimits {
  using Duration = std::chrono::milliseconds;

  size_t head_bytes = 64 << 10;  // of the request line and the headers
  size_t headers = 200;
  size_t body_bytes = 64 << 20;
  size_t all_bodies_bytes = 256 << 20;
  size_t parsed_body_bytes = 4 << 20;  // the most that a body counts for after its route has read it
  size_t unsent_bytes = 16 << 20;      // of one stream, behind the write in progress

  // Routes may be answering on half of these. The rest can always be evicted, which leaves room for a newcomer.
  int connections = 1024;
  int workers = 4;
  int worker_queue = 256;

  Duration idle_timeout = std::chrono::seconds(120);  // longer than common clients keep an unused connection
  Duration read_timeout = std::chrono::seconds(30);   // for a whole head, and for falling behind with a body
  Duration body_time_per_byte = Duration(1);
  Duration write_timeout = std::chrono::seconds(60);
  Duration linger_timeout = std::chrono::seconds(10);
  Duration ping_interval = std::chrono::seconds(10);
};

}  // namespace hunch::server
