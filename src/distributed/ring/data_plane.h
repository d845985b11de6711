#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "distributed/ring/membership.h"
#include "distributed/ring/pass_sender.h"

namespace hunch::ring {

// The coordinator's end of the path that passes take: it sends them to the first stage, tracks those in flight, and
// takes the last stage's answers, on the network's thread. Flow control is by credit, in bytes (wire_limits.h).
class DataPlane {
 public:
  // Connects stages that have loaded their layers, and tests and measures every link. `stage_time_ratio` is the time
  // that all stages together take for a pass, divided by the coordinator's. Throws a Fault.
  DataPlane(std::vector<Member*> stages, int width, int tap_width, double stage_time_ratio, Network& network,
            const Timeouts& timeouts);

  // Link i leaves machine i, and machine 0 is the coordinator.
  const std::vector<LinkSpeed>& links() const { return links_; }

  // `pass.work_ms` is the coordinator's own time. Never waits: a pass without credit is held back.
  Pending<Values> send(Pass pass);
  // Tells the stages to skip each pass in flight that holds nothing but cancelled windows.
  void cancel(SequenceId sequence, WindowId first, WindowId last);
  // Reports a broken link, a silent stage, a wrong answer, or a pass that is long overdue.
  std::optional<Fault> fault() const;

 private:
  class InFlight;

  std::vector<Member*> stages_;
  double stage_time_ratio_;
  const Timeouts& timeouts_;
  std::vector<LinkSpeed> links_;
  std::shared_ptr<InFlight> in_flight_;
};

}  // namespace hunch::ring
