#pragma once

#include <span>
#include <vector>

#include "engine/pass.h"

namespace hunch {

// How a job's drafts of one pass compare with the tokens that the target model samples.
struct Verification {
  std::vector<int> path;   // the nodes of its PendingTree that the target agrees with, from the root; empty for none
  int tokens = 0;          // that the reply gains, unless it ends sooner
  bool continues = false;  // the last of those is a draft of a later pass in flight, so the tree lives on
};

// Samples along the job's pending tree for as long as the sampled token is a draft. The tokens stay provisional until
// Generation::keep. `threshold` is WindowPolicy's, and `short_context` is LanguageModel's.
Verification verify_drafts(const PassEntry& entry, Job& job, const Logits& logits, double threshold, int short_context);

// Tells a generation which drafts were accepted: for its timings, the drafters' names on its latest tokens, and its
// `on_tree`. It has gained `kept` tokens, of which the first are the `accepted` nodes.
void report_accepted(const PendingTree& pending, std::span<const int> accepted, int kept, const Speculator& speculator,
                     Generation& generation);

}  // namespace hunch
