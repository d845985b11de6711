#pragma once

#include <functional>
#include <memory>

#include "base/stopwatch.h"
#include "distributed/ring/link.h"
#include "distributed/ring/wire.h"

namespace hunch::ring {

struct LinkSpeed {
  double delay_ms = 0;      // one way
  double bytes_per_ms = 0;  // 0 if it was not measured

  double transmit_ms(size_t bytes) const { return bytes_per_ms > 0 ? static_cast<double>(bytes) / bytes_per_ms : 0; }
};

// Sends passes over the link to the next machine, and measures that link. For one thread at a time, but any thread may
// call `close`.
class PassSender {
 public:
  explicit PassSender(std::unique_ptr<Link> link, std::function<void(const Error&)> on_close = {});

  // These two send probes, and throw if the other end does not echo them in time. The delay is one way.
  double measure_delay(double timeout_ms);
  // Large probes measure the bandwidth, and also grow TCP's and HTTP/2's windows before the first pass needs them.
  LinkSpeed measure(int width, double timeout_ms);

  // Also adds to the pass's timings how long it will wait for the link, and how long it will keep the link busy.
  void send(Pass& pass);
  // A measurement that is under way then throws.
  void close(const Error& cause);

 private:
  struct Echoes;

  double round_trip(size_t bytes, double timeout_ms);

  std::shared_ptr<Echoes> echoes_;
  std::unique_ptr<Link> link_;
  LinkSpeed speed_;
  Stopwatch clock_;
  double busy_until_ = 0;
};

}  // namespace hunch::ring
