#pragma once

#include "backends/local_stage.h"

namespace hunch {

// A device's back end that has a cpu back end of its own, for the weights that stay in RAM.
class HostingBackend : public LocalBackend {
 public:
  // For whatever else runs on the CPU, since the threads of two pools would spin against each other. The two back ends
  // then count as one: use only one of their stages at a time. Null if it has no threads to offer.
  virtual Backend* host() = 0;
};

}  // namespace hunch
