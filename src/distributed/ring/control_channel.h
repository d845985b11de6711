#pragma once

#include <memory>
#include <optional>

#include "distributed/ring/join.h"
#include "distributed/ring/timeouts.h"
#include "distributed/ring/wire.h"

namespace hunch::ring {

// The coordinator's control stream to one stage. The stage's session lasts as long as this does.
class ControlChannel {
 public:
  using OnProgress = std::function<void(const wire::Report::Progress&)>;

  ControlChannel(Network& network, const Join& join, const Timeouts& timeouts);

  void send(const wire::Order& order);
  // Whether any order but the hello and `open` has been sent. A new ring then needs a new session.
  bool is_used() const { return is_used_; }
  // Waits for the next report, which must be of this kind. A report of progress restarts the timeout. Throws if the
  // stream fails.
  wire::Report await(wire::Report::KindCase kind, double timeout_ms, const OnProgress& progress = {});
  // Whether one is waiting that is not of progress.
  bool has_report() const;

  // Why the stream has ended, or that the stage has fallen silent.
  std::optional<Error> fault() const;
  // The serial number of the last pass that the stage has sent on, as of its latest heartbeat.
  uint64_t forwarded() const;

 private:
  struct Inbox;

  std::shared_ptr<Inbox> inbox_;
  std::unique_ptr<Link> link_;
  bool is_used_ = false;
};

}  // namespace hunch::ring
