#pragma once

#include <memory>
#include <vector>

#include "graph/language_model.h"

namespace hunch {

inline constexpr const char* kHeadInput = "head input";

// A model's own multi-token prediction head, or a drafter that works like one, ready to run. From the state at one
// position and the token after it, it estimates the state at that token.
struct MtpStages {
  std::unique_ptr<Stage> entry;  // from the model's kTaps to such a state, as kHidden
  // From tokens and kHidden to kHidden, and to kHeadInput if the heads read something else.
  std::unique_ptr<Stage> layer;
  // From that, as kHidden, to kLogits for the tokens below `short_vocabulary`. There may be none.
  std::unique_ptr<Stage> short_head;
  std::unique_ptr<Stage> head;
  int short_vocabulary = 0;
  std::vector<Token> ids;  // of the target, by row of the output matrix; empty if they are the same

  // If there is this stage, `head` scores equal groups of those rows, of which only the best count. This one takes a
  // group's number as a token, with kHidden, and gives the kLogits of its rows.
  std::unique_ptr<Stage> groups;
  int groups_used = 0;

  bool rewinds = true;  // as Graph::rewinds, of `layer`
};

}  // namespace hunch
