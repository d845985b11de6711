#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "distributed/ring/outlet.h"
#include "distributed/ring/roster.h"

namespace hunch::ring {

// The passes in flight round one ring, from the coordinator's end. Answers are taken on the network's thread.
class Circuit {
 public:
  // Connects stages that have loaded their layers, and proves and measures every link. `slowness` is the time that
  // they take together over the coordinator's. Throws a Fault.
  Circuit(std::vector<Member*> stages, int width, int taps, double slowness, Network& network,
          const Patience& patience);

  // By the machine that they leave, from the coordinator on.
  const std::vector<LinkSpeed>& links() const { return links_; }

  // `pass.work_ms` is the coordinator's own time. Never waits: a pass without credit is held back.
  Pending<Values> send(Pass pass);
  void cancel(SequenceId sequence, WindowId first, WindowId last);
  // A broken link, a silent stage, a wrong answer, or a pass that is long overdue.
  std::optional<Fault> fault() const;

 private:
  class Flights;

  std::vector<Member*> stages_;
  double slowness_;
  const Patience& patience_;
  std::vector<LinkSpeed> links_;
  std::shared_ptr<Flights> flights_;
};

}  // namespace hunch::ring
