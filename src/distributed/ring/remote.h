#pragma once

#include <memory>
#include <optional>

#include "distributed/ring/join.h"
#include "distributed/ring/layers.h"
#include "distributed/ring/patience.h"
#include "distributed/ring/wire.h"

namespace hunch::ring {

// The coordinator's control stream to one stage. The stage's session lasts as long as this does.
class Remote {
 public:
  Remote(Network& network, const Join& join, const Patience& patience);

  void send(const wire::Order& order);
  // Whether the stage has had more than its greeting, so that a new ring needs a new session.
  bool is_used() const { return is_used_; }
  // The next report, which must be of this kind. Progress starts the time anew. Throws the stream's fault.
  wire::Report await(wire::Report::KindCase kind, double timeout_ms, const Layers::Progress& progress = {});
  bool has_report() const;

  // Why the stream has ended, or that the stage has fallen silent.
  std::optional<Error> fault() const;
  // As of the latest pulse.
  uint64_t forwarded() const;

 private:
  struct Heard;

  std::shared_ptr<Heard> heard_;
  std::unique_ptr<Link> link_;
  bool is_used_ = false;
};

}  // namespace hunch::ring
