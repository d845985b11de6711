#pragma once

#include <memory>

#include "distributed/ring/layers.h"
#include "distributed/ring/link.h"
#include "distributed/ring/timeouts.h"
#include "graph/stage.h"
#include "hunch/stages.h"

namespace hunch::ring {

// All of a model's layers as one stage: the first ones here, and the others on the machines of a ring. This machine
// goes first, so a call that it refuses reaches no other. A pass over several machines may have kMaxPassRows rows.
class Ring : public PipelinedStage {
 public:
  // The longest, up to what was asked for, that the first plan had room for. Later plans keep it.
  virtual int context() const = 0;
  // Makes it unhealthy, so that `recover` loads the layers again, with the taps that their facts have by then.
  virtual void form_again() = 0;
};

// Waits for the stages, plans and loads. Throws if one of them refuses or stays away, or if the model does not fit.
// `layers` and `network` outlive the ring.
std::unique_ptr<Ring> form_ring(Layers& layers, Network& network, const StageOptions& options, int context,
                                const Timeouts& timeouts = {});

}  // namespace hunch::ring
