#pragma once

#include <memory>

#include "graph/language_model.h"

namespace hunch {

// A model's own multi-token prediction head, ready to run. From the state at one position and the token after it, it
// estimates the state at that token.
struct MtpStages {
  std::unique_ptr<Stage> entry;       // from the kTaps of the model's last layer to such a state, as kHidden
  std::unique_ptr<Stage> layer;       // from tokens and kHidden to kHidden
  std::unique_ptr<Stage> short_head;  // from that to kLogits, for the tokens below `short_vocabulary`
  std::unique_ptr<Stage> head;
  int short_vocabulary;
};

}  // namespace hunch
