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

// The end of a link at which passes leave a machine. For one thread at a time, but `close` is for any.
class Outlet {
 public:
  explicit Outlet(std::unique_ptr<Link> link, std::function<void(const Error&)> on_close = {});

  // Both wait for the other end's echoes, and throw if those do not come in time.
  double measure_delay(double timeout_ms);
  // Its large probes also open the windows of TCP and HTTP/2 before the first pass needs them.
  LinkSpeed measure(int width, double timeout_ms);

  // Adds the time that the pass will keep the link busy, and wait for it, to the pass's figures.
  void send(Pass& pass);
  // Ends a measurement too.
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
